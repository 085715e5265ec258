import os
import sys

# `python -m` searches the current folder first. That is usually a workspace, where an agent could plant a module.
if sys.path[0] == os.getcwd() and os.path.dirname(os.path.dirname(__file__)) != os.getcwd():
    del sys.path[0]

from gate.cli import main

main()
