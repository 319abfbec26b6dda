"""Times two calls of `explain`. As a program, it runs whichever faithjax is on the path."""

import sys
import time

if __name__ == "__main__":
    import faithjax

    model, seconds = faithjax.load(sys.argv[1], languages="en-fr"), []
    for _ in range(2):
        start = time.perf_counter()
        model.explain(sys.argv[2]).text()
        seconds.append(time.perf_counter() - start)
    print(seconds)
