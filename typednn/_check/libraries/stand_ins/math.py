"""`math`."""

from typednn._check.libraries.primitives import product, really

pi, e, tau, inf, nan = 3.141592653589793, 2.718281828459045, 6.283185307179586, float("inf"), float("nan")
ceil, floor, trunc, isqrt, gcd, lcm = (
    really(f"math.{name}", "int") for name in ("ceil", "floor", "trunc", "isqrt", "gcd", "lcm")
)
sqrt, log, log2, log10, exp, pow, sin, cos = (
    really(f"math.{name}", "float") for name in ("sqrt", "log", "log2", "log10", "exp", "pow", "sin", "cos")
)
prod = product
