"""The process behind `support/warm.py`. It runs its argument, imports TensorFlow, and forks once for each request.

A request is a line of JSON on stdin. The reply on stdout is the child's exit code, or its process id if the request
does not wait. The parent ends when stdin does. It must never run an op: TensorFlow's threads do not survive a fork.
"""

import gc
import importlib
import json
import os
import runpy
import sys
from pathlib import Path


def fork_for_each_request():
    """Returns only in a child, with its request."""
    while line := sys.stdin.readline():
        request = json.loads(line)
        child = os.fork()
        if not child:
            return request
        if request["wait"]:
            _, status = os.waitpid(child, 0)
            print(os.waitstatus_to_exitcode(status), flush=True)
        else:
            print(child, flush=True)
    os._exit(0)


def take_surroundings(request):
    os.chdir(request["cwd"])
    os.environ.update(request["env"])
    for descriptor, path in enumerate([os.devnull, request["stdout"], request["stderr"]]):
        opened = os.open(path, os.O_RDWR | os.O_APPEND)
        os.dup2(opened, descriptor)
        os.close(opened)


def run_as_python_would(first, *rest):
    if first == "-c":
        sys.path[0], sys.argv = "", [first, *rest[1:]]
        exec(rest[0], {"__name__": "__main__"})
    elif first == "-m":
        sys.path[0], sys.argv = str(Path.cwd()), [first, *rest[1:]]
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    else:
        sys.path[0], sys.argv = str(Path(first).resolve().parent), [first, *rest]
        runpy.run_path(first, run_name="__main__")


if __name__ == "__main__":
    gc.disable()
    exec(sys.argv[1], {})
    importlib.import_module("tensorflow")
    gc.freeze()  # A child's collections then skip TensorFlow's objects, and so copy none of their pages.
    gc.enable()
    request = fork_for_each_request()
    take_surroundings(request)
    run_as_python_would(*request["argv"])
