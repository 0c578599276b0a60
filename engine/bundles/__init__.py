"""Test bundles: any test generator's cases, run on one build so that their coverage can be compared.

The files and the measure are those of Agent Software Testing 0.1. A bundle goes through these parts in order:

- `adapters` turn the output of AFL++, libFuzzer, KLEE or an agent into a bundle.
- `format` reads, writes and validates the bundle's folder. Its members' types and errors are in `fields`.
- `programs` define what is tested, and check a build against its definition. `new_definition` writes one.
- `runner` runs each case in a sandbox, and logs what it did as one run of the store.
- `gcov` turns a case's counter files into branches, and `sanitisers` its reports into signatures.
- `results` answer every question from that run, with no build and no case run again.
"""
