"""Numba's dispatcher, with a cache that cannot go stale and that processes fill together.

Numba's own cache is stamped with the kernel's file alone, though the code holds constants and functions from others.
"""

import itertools
import os
import pickle
from typing import Any

from numba.core import serialize, sigutils
from numba.core.bytecode import FunctionIdentity
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from stopwise import compiling
from stopwise.kernels import store
from stopwise.kernels.fingerprint import fingerprint


class Kernel(CPUDispatcher):
    def compile(self, signature: Any) -> Any:
        """Called for each new tuple of argument types, whether Python or another kernel is the caller."""
        arguments = tuple(sigutils.normalize_signature(signature)[0])
        with global_compiler_lock:
            if arguments not in self.overloads:
                name = f"{self.__name__}-{fingerprint(self, arguments, self.targetctx.codegen().magic_tuple())}"
                if not self._load(name):
                    with compiling.under_way(), store.lock(name):
                        if not self._load(name):  # another process may have held the lock, to compile the same
                            self._compile_and_save(name, arguments)
            return self.overloads[arguments].entry_point

    def _load(self, name: str) -> bool:
        if (saved := store.read(name)) is None:
            return False
        rtsys.initialize(self.targetctx)  # all that compiled code needs; Numba's cache would load the whole compiler
        compiled = CompileResult._rebuild(self.targetctx, *pickle.loads(saved))
        self.targetctx.insert_user_function(compiled.entry_point, compiled.fndesc, [compiled.library])
        self.add_overload(compiled)
        return True

    def _compile_and_save(self, name: str, arguments: tuple[Any, ...]) -> None:
        # A counter tells apart the symbols of like-named functions, and code from many processes is linked together.
        FunctionIdentity._unique_ids = itertools.count(int.from_bytes(os.urandom(6)))
        super().compile(arguments)
        compiled = self.overloads[arguments]
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"{self.__name__} holds an address, as of a large or strided array, so it cannot be saved")
        store.write(name, serialize.dumps(compiled._reduce()))
