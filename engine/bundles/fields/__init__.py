"""The values that a bundle's files and a program's definition are made of.

`members` has their types, `limits` their sizes, and `strict_json` the JSON that they are written in. Whatever is wrong
with one is a `flaws.Flaw`: a cause and a fix.
"""
