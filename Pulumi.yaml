name: rayform
description: A Ray cluster from one short spec
runtime:
  name: python
  options:
    toolchain: pip
    virtualenv: .venv
