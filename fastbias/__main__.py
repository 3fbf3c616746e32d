"""python -m fastbias."""

from ._cli.compare import main

if __name__ == "__main__":
    main()
