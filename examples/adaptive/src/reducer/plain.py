import math


def total(values, threads):
    return math.fsum(values)


def to_bfloat16(tensor):
    return tensor.bfloat16()


def to_half(tensor):
    return tensor.half()
