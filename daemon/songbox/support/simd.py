"""A vector of floats for `jit` functions, which is held in one of the processor's SIMD registers.

numba vectorises simple loops by itself, but it cannot keep the sums of a matrix product in registers.
An index here counts floats from the start of a contiguous float32 array, and is not checked.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import config, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_jitable, register_model
from numpy.typing import NDArray

_CHOSEN_FEATURES = vars(config)["CPU_FEATURES"]
_FEATURES = get_host_cpu_features() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES  # type: ignore[no-untyped-call]
LANES = 16 if "+avx512f" in _FEATURES else 8
"""The floats in a vector. It follows the features by which numba keeps its cached code apart."""
CACHE_LINE_FLOATS = 16

_INT = ir.IntType(32)
_REGISTER = ir.VectorType(ir.FloatType(), LANES)
_LOG_1P = (1.145e-05, 0.9991664, -0.48969909, 0.28382318, -0.1299572, 0.02980877)
"""The coefficients of Chebyshev's interpolation of log(1 + x) from 0 to 1."""


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


_vector = VectorType()
register_model(VectorType)(partial(models.PrimitiveModel, be_type=_REGISTER))


@register_jitable
def aligned(floats: NDArray[np.float32]) -> NDArray[np.float32]:
    """Drop a cache line's floats, so that the rest start on a line and no vector lies across two."""
    first = -np.int64(floats.ctypes.data) // 4 % CACHE_LINE_FLOATS
    return floats[first : first - CACHE_LINE_FLOATS]


def _instruction(result: Any, *kinds: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that writes LLVM code callable from `jit` functions. It gets arrays as pointers."""

    def decorate(write: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = [
                context.make_array(kind)(context, builder, value).data
                if kind in (_floats, _indexes)
                else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            return write(builder, *arguments) or context.get_dummy_value()

        # numba needs a function with as many parameters as there are arguments.
        typed = result(*kinds), generate
        declarations = (
            lambda _, a: typed,
            lambda _, a, b: typed,
            lambda _, a, b, c: typed,
            lambda _, a, b, c, d: typed,
        )
        return intrinsic(declarations[len(kinds) - 1])

    return decorate


_floats, _indexes, _index = types.float32[::1], types.int64[::1], types.int64


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, LANES), lanes))


def _pointer(builder: Any, floats: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(floats, [index]), _REGISTER.as_pointer())


@_instruction(_vector, _floats, _index)
def load(builder: Any, floats: Any, index: Any) -> Any:
    return builder.load(_pointer(builder, floats, index), align=4)


@_instruction(types.void, _floats, _index, _vector)
def store(builder: Any, floats: Any, index: Any, vector: Any) -> None:
    builder.store(vector, _pointer(builder, floats, index), align=4)


def _fill(builder: Any, value: Any) -> Any:
    single = builder.insert_element(_REGISTER(ir.Undefined), value, _INT(0))
    return _shuffle(builder, single, single, [0] * LANES)


broadcast = _instruction(_vector, types.float32)(_fill)


@_instruction(_vector, _floats, _index)
def load_broadcast(builder: Any, floats: Any, index: Any) -> Any:
    """Load one float into every lane."""
    return _fill(builder, builder.load(builder.gep(floats, [index])))


@_instruction(types.void, _floats, _indexes, _index, _floats)
def load_transposed(builder: Any, floats: Any, starts: Any, offset: Any, target: Any) -> None:
    """Load a vector from `offset` after each of LANES `starts`. Vector i of `target` gets their floats i."""
    indexes = [builder.add(builder.load(builder.gep(starts, [_INT(lane)])), offset) for lane in range(LANES)]
    rows, half = [builder.load(_pointer(builder, floats, index), align=4) for index in indexes], LANES // 2
    interleaved = [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)]
    for _ in range(half.bit_length()):
        pairs = zip(rows[:half], rows[half:], strict=True)
        halves = interleaved[:LANES], interleaved[LANES:]
        rows = [_shuffle(builder, *pair, lanes) for pair in pairs for lanes in halves]
    for number, row in enumerate(rows):
        builder.store(row, _pointer(builder, target, _INT(number * LANES)), align=4)


@_instruction(types.void, _floats, _index)
def prefetch(builder: Any, floats: Any, index: Any) -> None:
    """Start to bring a cache line from memory. The index may lie past the array's end."""
    address = builder.bitcast(builder.gep(floats, [index]), ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
    for_reading, keep, is_data = _INT(0), _INT(3), _INT(1)
    builder.call(
        builder.module.declare_intrinsic("llvm.prefetch", fnty=kind), [address, for_reading, keep, is_data]
    )


@_instruction(_vector, _vector)
def relu(builder: Any, vector: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", vector, _REGISTER(None)), _REGISTER(None), vector)


@_instruction(_vector, _vector, _vector)
def zero_beyond(builder: Any, vector: Any, limit: Any) -> Any:
    """Replace by zero each float that is NaN, or further from zero than the limit."""
    bounds = (
        builder.fcmp_ordered("<=", vector, limit),
        builder.fcmp_ordered(">=", vector, builder.fneg(limit)),
    )
    return builder.select(builder.and_(*bounds), vector, _REGISTER(None))


@_instruction(_vector, _vector, _vector)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_instruction(_vector, _vector)
def sqrt(builder: Any, vector: Any) -> Any:
    kind = ir.FunctionType(_REGISTER, [_REGISTER])
    return builder.call(builder.module.declare_intrinsic(f"llvm.sqrt.v{LANES}f32", fnty=kind), [vector])


@_instruction(_vector, _vector)
def log(builder: Any, vector: Any) -> Any:
    """The natural logarithm of positive, normal floats, to about 2e-5."""
    integers = ir.VectorType(_INT, LANES)
    bits = builder.bitcast(vector, integers)
    exponent = builder.sitofp(builder.sub(builder.lshr(bits, integers(23)), integers(127)), _REGISTER)
    mantissa = builder.or_(builder.and_(bits, integers(0x007FFFFF)), integers(0x3F800000))
    fraction = builder.fsub(builder.bitcast(mantissa, _REGISTER), _REGISTER(1.0))
    total = builder.fmul(exponent, _REGISTER(math.log(2)))
    polynomial = _REGISTER(_LOG_1P[-1])
    for coefficient in _LOG_1P[-2::-1]:
        product = builder.fmul(polynomial, fraction, flags=["contract"])
        polynomial = builder.fadd(product, _REGISTER(coefficient), flags=["contract"])
    return builder.fadd(total, polynomial)


def _define_operator(function: Any, name: str) -> None:
    # With "contract", a product and a sum become one instruction.
    apply = _instruction(_vector, _vector, _vector)(
        lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])
    )
    overload(function)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _vector else None)


for _function, _name in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _define_operator(_function, _name)
