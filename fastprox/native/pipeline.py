"""Compiling each piece of code once, however deep the calls.

Numba optimises and emits a function, then does both again inside each of its callers. Here a callee
stays as LLVM IR, and only the entry that Python calls, with all its callees, becomes machine code.
"""

from __future__ import annotations

import gc
from typing import Any

from llvmlite import binding, ir
from numba.core import codegen, compiler, registry, typed_passes, types, untyped_passes

# For closures and array expressions, which kernels that cannot allocate have no use for.
_PASSES_FOR_ALLOCATING = (
    untyped_passes.InlineClosureLikes,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
)


class _Library(codegen.JITCodeLibrary):
    _final_module: Any

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _EntryLibrary(_Library):
    def _optimize_final_module(self) -> None:
        # Private copies: a shared symbol would resolve to whichever entry was loaded first, and
        # the last bits of a result would depend on what the process had run before.
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr and "NRT_" not in function.name:
                function.linkage = "internal"
        super()._optimize_final_module()


class _CalleeLibrary(_Library):
    def _optimize_final_module(self) -> None:
        """Keep the code for callers to link, and emit only the variables that Numba sets."""
        self._finalize_dynamic_globals()
        self._shared_module = code = self._final_module
        for function in code.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"
        stub = self._codegen._create_empty_module(self.name)
        for variable in code.global_variables:
            if variable.name.startswith("_ZN08NumbaEnv"):
                pointer = ir.IntType(8).as_pointer()
                environment = ir.GlobalVariable(stub, pointer, variable.name)
                environment.linkage, environment.initializer = "common", pointer(None)
        self._final_module = binding.parse_assembly(str(stub))


class Compiler(compiler.Compiler):
    """Numba's pipeline, writing into the libraries above."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        state = self.state
        kind = _CalleeLibrary if state.flags.no_cpython_wrapper else _EntryLibrary
        state.library = kind(state.targetctx.codegen(), "fastprox")
        state.library.enable_object_caching()

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        if not self.state.flags.nrt:
            pipeline.passes = [p for p in pipeline.passes if p[0] not in _PASSES_FOR_ALLOCATING]
            pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        # Compiling makes millions of short-lived objects, and looking for cycles among them and
        # all that Numba has loaded would take a good part of its time.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class Dispatcher(registry.CPUDispatcher):
    """Compiles one version for all integer constants, where Numba would compile one for each."""

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        plain = tuple(
            types.unliteral(a) if isinstance(a, types.IntegerLiteral) else a for a in arguments
        )
        return super().get_call_template(plain, keywords)
