"""Numba's dispatcher, with a cache that cannot go stale and that processes fill together.

Numba's own cache is stamped with the kernel's file alone, though the code holds constants and functions from others.
"""

import itertools
import os
import pickle
from functools import cached_property
from typing import Any

from numba.core import serialize, sigutils
from numba.core.bytecode import FunctionIdentity
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from stopwise import compiling
from stopwise.kernels import store
from stopwise.kernels.compiler import Callee
from stopwise.kernels.fingerprint import fingerprint
from stopwise.kernels.processors import runnable


class Kernel(CPUDispatcher):
    def compile(self, signature: Any) -> Any:
        """Runs when Python first calls the kernel with these types of argument."""
        arguments = tuple(sigutils.normalize_signature(signature)[0])
        with global_compiler_lock:
            if arguments not in self.overloads:
                code, processors = fingerprint(self, arguments), runnable(*self.targetctx.codegen().magic_tuple())
                names = [f"{self.__name__}-{code}-{fingerprint(each)[:8]}" for each in processors]
                if not any(map(self._load, names)):
                    with compiling.under_way(), store.lock(names[0]):
                        if not self._load(names[0]):  # another process may have held the lock, to compile the same
                            self._compile_and_save(names[0], arguments)
            return self.overloads[arguments].entry_point

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Runs when another kernel that calls this one is compiled, as does `get_overload`."""
        return self._callee.get_call_template(arguments, keywords)

    def get_overload(self, signature: Any) -> Any:
        return self._callee.get_overload(signature)

    @cached_property
    def _callee(self) -> Callee:
        return Callee(self.py_func, self.targetoptions)

    def _load(self, name: str) -> bool:
        if (saved := store.read(name)) is None:
            return False
        rtsys.initialize(self.targetctx)  # all that compiled code needs; Numba's cache would load the whole compiler
        self.add_overload(CompileResult._rebuild(self.targetctx, *pickle.loads(saved)))
        return True

    def _compile_and_save(self, name: str, arguments: tuple[Any, ...]) -> None:
        # A counter tells apart the symbols of like-named functions, and code from many processes is loaded together.
        FunctionIdentity._unique_ids = itertools.count(int.from_bytes(os.urandom(6)))
        super().compile(arguments)
        compiled = self.overloads[arguments]
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"{self.__name__} holds an address, as of a large or strided array, so it cannot be saved")
        store.write(name, serialize.dumps(compiled._reduce()))
