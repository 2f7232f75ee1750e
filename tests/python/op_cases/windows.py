"""Convolution and pooling. The references visit each window and each tap in turn."""

import numpy as np

from op_cases import Case, Input


def each_axis(x, *options):
    return (np.broadcast_to(option, x.ndim - 2) for option in options)


def grouped(weight, groups):
    """The weight of the same convolution with one group."""
    outputs, inputs = len(weight) // groups, weight.shape[1]
    full = np.zeros((len(weight), inputs * groups, *weight.shape[2:]))
    for group in range(groups):
        rows = slice(group * outputs, (group + 1) * outputs)
        full[rows, group * inputs : (group + 1) * inputs] = weight[rows]
    return full


def taps(sizes, windows, kernel, stride, padding, dilation):
    """Each window, tap and position that lies within `sizes`."""
    for window in np.ndindex(*windows):
        for tap in np.ndindex(*kernel):
            position = window * stride + tap * dilation - padding
            if np.all((position >= 0) & (position < sizes)):
                yield (..., *window), (..., *tap), (..., *position)


def biased(result, bias):
    return result if bias is None else np.moveaxis(np.moveaxis(result, 1, -1) + bias, -1, 1)


def conv(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1, end_padding=0):
    kernel, stride, padding, dilation = each_axis(x, weight.shape[2:], stride, padding, dilation)
    sizes = np.array(x.shape[2:])
    windows = (sizes + 2 * padding + end_padding - dilation * (kernel - 1) - 1) // stride + 1
    result, full = np.zeros((len(x), len(weight), *windows)), grouped(weight, groups)
    for window, tap, position in taps(sizes, windows, kernel, stride, padding, dilation):
        result[window] += x[position] @ full[tap].T
    return biased(result, bias)


def conv_transpose(
    x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1
):
    kernel, stride, padding, dilation = each_axis(x, weight.shape[2:], stride, padding, dilation)
    windows = np.array(x.shape[2:])
    sizes = (windows - 1) * stride - 2 * padding + dilation * (kernel - 1) + output_padding + 1
    full = grouped(weight, groups)
    result = np.zeros((len(x), full.shape[1], *sizes))
    for window, tap, position in taps(sizes, windows, kernel, stride, padding, dilation):
        result[position] += x[window] @ full[tap]
    return biased(result, bias)


def pooled(x, start, join, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False):
    options = each_axis(x, kernel_size, stride or kernel_size, padding, dilation)
    kernel, stride, padding, dilation = options
    sizes = np.array(x.shape[2:])
    steps = (sizes + 2 * padding - dilation * (kernel - 1) - 1) / stride
    windows = (np.ceil(steps) if ceil_mode else np.floor(steps)).astype(int) + 1
    windows -= (windows - 1) * stride >= sizes + padding
    result = np.full((*x.shape[:2], *windows), start)
    for window, _, position in taps(sizes, windows, kernel, stride, padding, dilation):
        result[window] = join(result[window], x[position])
    return result


def max_pool(x, **options):
    return pooled(x, -np.inf, np.maximum, **options)


def avg_pool(x, count_include_pad=True, padding=0, **options):
    sums = pooled(x, 0.0, np.add, padding=padding, **options)
    counted = np.ones((1, 1, *x.shape[2:]))
    if not count_include_pad:
        return sums / pooled(counted, 0.0, np.add, padding=padding, **options)
    counted = np.pad(
        counted,
        [(0, 0)] * 2 + [(each, each) for each in next(each_axis(x, padding))],
        constant_values=1,
    )
    return sums / pooled(counted, 0.0, np.add, **options)[(..., *map(slice, sums.shape[2:]))]


def case(name, reference, *shapes, **options):
    inputs = [Input(shape, -1, 1) for shape in shapes]
    return Case(f"nn.functional.{name}", reference, inputs, options=options, may_refuse_edges=True)


CASES = [
    case("conv1d", conv, (2, 3, 7), (4, 3, 3), (4,), stride=2, padding=1),
    case("conv1d beyond its padding", conv, (2, 1, 3), (4, 1, 2), (4,), padding=3, stride=3),
    case("conv2d", conv, (2, 1, 4, 5), (3, 1, 3, 2), (3,), padding=(1, 0), dilation=(1, 2)),
    case("conv2d grouped", conv, (1, 4, 3, 3), (6, 2, 2, 2), groups=2, stride=(2, 1)),
    case("conv2d depthwise", conv, (2, 3, 4, 4), (3, 1, 3, 3), (3,), groups=3, padding=1, stride=2),
    case("conv3d", conv, (1, 2, 3, 2, 4), (3, 2, 2, 1, 2), (3,), stride=(1, 2, 3)),
    case("conv of 5 axes", conv, (1, 2, 2, 1, 2, 3, 2), (2, 2, 2, 1, 1, 2, 1), end_padding=1),
    case(
        "conv_transpose1d",
        conv_transpose,
        (2, 3, 4),
        (3, 2, 3),
        (2,),
        stride=2,
        padding=1,
        output_padding=1,
    ),
    case(
        "conv_transpose1d with gaps",
        conv_transpose,
        (2, 3, 4),
        (3, 2, 2),
        (2,),
        stride=4,
        dilation=2,
        padding=3,
    ),
    case(
        "conv_transpose2d",
        conv_transpose,
        (1, 4, 2, 3),
        (4, 3, 2, 2),
        (6,),
        groups=2,
        stride=(3, 1),
        dilation=2,
        output_padding=1,
    ),
    case("conv_transpose3d", conv_transpose, (1, 2, 2, 3, 1), (2, 1, 2, 1, 3), groups=2, stride=2),
    case("conv_transpose of 4 axes", conv_transpose, (1, 2, 2, 1, 2, 2), (2, 3, 1, 2, 2, 1)),
    case("max_pool1d", max_pool, (2, 9, 5), kernel_size=2, ceil_mode=True),
    case("max_pool2d", max_pool, (2, 3, 4, 5), kernel_size=3, stride=(1, 2), padding=1),
    case(
        "max_pool3d",
        max_pool,
        (1, 2, 5, 3, 4),
        kernel_size=2,
        dilation=(2, 1, 2),
        padding=(1, 0, 0),
    ),
    case("max_pool of 4 axes", max_pool, (1, 2, 2, 3, 2, 4), kernel_size=(2, 1, 2, 3), stride=1),
    case("avg_pool1d", avg_pool, (2, 9, 6), kernel_size=3, stride=2, padding=1, ceil_mode=True),
    case(
        "avg_pool2d",
        avg_pool,
        (2, 3, 4, 5),
        kernel_size=(3, 2),
        stride=1,
        padding=1,
        count_include_pad=False,
    ),
    case("avg_pool3d", avg_pool, (1, 2, 3, 5, 4), kernel_size=2, padding=1, ceil_mode=True),
    case("avg_pool of 4 axes", avg_pool, (1, 2, 2, 3, 2, 4), kernel_size=2),
]
