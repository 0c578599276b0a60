"""Put first on a recorded command's PYTHONPATH, so it must hold nothing but `sitecustomize`."""
