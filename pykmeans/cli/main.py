"""The entry point: runs one command, and reports any failure in one line."""

import gc
import io
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from pykmeans.cli.arguments import build_parser
from pykmeans.cli.errors import STANDARD_OUTPUT, CommandError
from pykmeans.formatting import replace_control_characters
from pykmeans.thread_limit import read_thread_variable

CLI_EXTRA_MODULES = ("fastexcel", "matplotlib", "PIL", "polars", "rich", "xlsxwriter")
# By command, the module of `cli.commands` that has its `run_*` function.
COMMAND_MODULES = {
    "fit": "fit",
    "choose-k": "fit",
    "predict": "predict",
    "verify": "predict",
    "breaks": "breaks",
    "codebook": "codebook",
    "nearest": "codebook",
    "quantize": "images",
    "segment": "images",
}
SHARD_COMMANDS = ("codebook", "nearest")
LOW_MEMORY_ENVIRONMENT = {
    # OpenBLAS reserves a buffer per thread.
    "OPENBLAS_NUM_THREADS": "1",
    # polars reserves a stack per concurrent read, and a batch per concurrent write.
    "POLARS_ROW_GROUP_PREFETCH_SIZE": "2",
    "POLARS_INFLIGHT_SINK_MORSEL_LIMIT": "2",
}
LIBRARY_THREAD_VARIABLES = (
    "POLARS_MAX_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# A shell reports death by a signal as 128 plus the signal's number.
EXIT_INVALID_INPUT, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 2, 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line `arguments`, and return the exit status.

    Without `arguments`, it runs `sys.argv` and also changes settings of the whole process.
    """
    if arguments is not None:
        return run_command(build_parser().parse_args(arguments))
    # Most objects come from imports and live until exit. Scanning them for reference cycles, as
    # they are created and again at exit, takes longer than the clustering.
    gc.set_threshold(1_000_000)
    options = build_parser().parse_args()
    reduce_memory_reservations()
    limit_library_threads(options.threads)
    exit_status = run_command(options)
    gc.freeze()
    return exit_status


def reduce_memory_reservations() -> None:
    """Under a memory limit, make libraries reserve less, since unused reservations count too."""
    if sys.platform != "linux":
        return
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS))
    if any(limit != resource.RLIM_INFINITY for limit in limits):
        os.environ.update(LOW_MEMORY_ENVIRONMENT | dict(os.environ))
        # By default, the allocator of polars never unmaps freed memory. The variable is extended
        # because it is already set if the parent process imported polars.
        inherited = os.environ.get("_RJEM_MALLOC_CONF", "")
        os.environ["_RJEM_MALLOC_CONF"] = f"retain:false,narenas:1,{inherited}".rstrip(",")


def limit_library_threads(thread_count: int | None) -> None:
    """Cap the thread pools of polars and BLAS at `thread_count`, or else at OMP_NUM_THREADS.

    Each reads its variable once, so this must precede their imports. A lower setting stays.
    """
    if limit := thread_count or read_thread_variable("OMP_NUM_THREADS"):
        os.environ["OMP_NUM_THREADS"] = str(limit)
        for name in LIBRARY_THREAD_VARIABLES:
            os.environ[name] = str(min(limit, read_thread_variable(name) or limit))


def run_command(options: Namespace) -> int:
    """Run the command that `options` describe. Each warning or expected error becomes one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    source = "standard input" if str(options.file) == "-" else options.file or options.example
    try:
        with warnings.catch_warnings(action="default"):
            warnings.showwarning = lambda message, *_, **__: print_error(f"{source}: {message}")
            exit_status = dispatch_command(options)
        sys.stdout.flush()
        return exit_status
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except MemoryError as error:
        print_error(f"{source}: there is not enough memory for this. {error}")
    except ModuleNotFoundError as error:
        if (name := str(error.name).partition(".")[0]) not in CLI_EXTRA_MODULES:
            raise
        print_error(f'this command needs {name}. In your clone, run: pip install ".[cli]"')
    except OSError as error:
        if isinstance(error, BrokenPipeError) or error.filename == STANDARD_OUTPUT:
            # Python would try to write the buffered output again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return EXIT_BROKEN_PIPE
        print_error(f"{error.filename or source}: {error.strerror or error}")
    except CommandError as error:
        print_error(str(error))
    except ValueError as error:
        # An error about a shard begins with its path.
        names_file = str(error).startswith((f"{source}{os.sep}", f"{source} ", f"{source}: "))
        print_error(
            str(error) if names_file and options.command in SHARD_COMMANDS else f"{source}: {error}"
        )
    return EXIT_INVALID_INPUT


def dispatch_command(options: Namespace) -> int:
    """Call the `run_*` function of `options.command`, and return its exit status."""
    # Imported here because NumPy, polars and Pillow are slow to import, and two are optional.
    module = import_module(f"pykmeans.cli.commands.{COMMAND_MODULES[options.command]}")
    exit_status: int = getattr(module, f"run_{options.command.replace('-', '_')}")(options)
    return exit_status


def print_error(message: str) -> None:
    """Print `message` to standard error as one line."""
    print(f"pykmeans: {replace_control_characters(' '.join(message.split()))}", file=sys.stderr)
