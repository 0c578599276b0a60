"""The values that a bundle's files and a program's definition are made of: their types, limits and errors."""
