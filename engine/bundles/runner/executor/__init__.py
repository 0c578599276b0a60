"""What runs inside the sandbox. It sees none of tracestore, so it imports only itself and the standard library."""
