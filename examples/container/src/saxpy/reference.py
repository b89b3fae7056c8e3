def saxpy(a, x, y):
    for index, value in enumerate(x):
        y[index] += a * value
