"""Defines the commands and their options. It imports no slow library, so that --help is fast."""

import ast
import codecs
import math
from argparse import Action, ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import pykmeans
from pykmeans.cli.algorithms import ALGORITHMS

EXAMPLES = """examples:
  pykmeans fit customers.csv --report report.html --out segments.csv --model segments.model
  pykmeans predict new.csv --model segments.model --out labeled.csv
  pykmeans fit cities.csv --coordinates lat,lon --weight population -k 20 --size-max 1.25x
  pykmeans codebook embeddings/ -k 4096 --model codebook.model --out labels.npy
  pykmeans quantize photo.jpg -k 16 --out small.png"""


class OneLineErrorParser(ArgumentParser):
    """Reports an invalid argument in one line, without the usage text."""

    def error(self, message: str) -> NoReturn:
        """Print the usage error `message` as one line to standard error, and exit with status 2."""
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


class VersionAction(Action):
    """Prints the version. Unlike argparse's own action, it looks it up only when it is called."""

    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        print(f"pykmeans {pykmeans.__version__}")
        parser.exit()


def build_integer_type(minimum: int, maximum: int, *keywords: str) -> Callable[[str], int | str]:
    """Return an argparse type that accepts an integer in this range, or one of `keywords`."""

    def parse_integer(text: str) -> int | str:
        if text.lower() in keywords:
            return text.lower()
        if not (text.isdecimal() and len(text) < 20 and minimum <= int(text) <= maximum):
            expected = " or ".join([*keywords, f"an integer from {minimum} to {maximum:,}"])
            raise ArgumentTypeError(f"expected {expected}, not {text!r}")
        return int(text)

    return parse_integer


def validate_encoding(name: str) -> str:
    """Return `name` if it is a text encoding. Codecs such as `hex` are not."""
    try:
        "".encode(codecs.lookup(name).name)
    except LookupError, UnicodeError:
        raise ArgumentTypeError(f"{name!r} is not a known encoding") from None
    return name


def parse_assignment(text: str) -> tuple[str, object]:
    """Split `NAME=VALUE`. The value is a Python literal if it parses as one, and else a string."""
    name, equals_sign, value = text.partition("=")
    if not equals_sign:
        raise ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:
        return name, ast.literal_eval(value)
    except ValueError, TypeError, SyntaxError:
        return name, value


def parse_size_limit(text: str) -> float | list[float] | str:
    """Return a number, a list of numbers, or a multiple of the mean size such as "1.25x"."""
    digits = text.strip().rstrip("xX×")
    is_relative = digits != text.strip()
    try:
        numbers = list(map(float, [digits] if is_relative else digits.split(",")))
    except ValueError:
        numbers = [math.nan]
    if not all(0 <= number < (1e9 if is_relative else math.inf) for number in numbers):
        raise ArgumentTypeError(
            "expected a number from 0, one for each cluster with commas between them, or a "
            f"multiple of the mean size such as 1.25x, not {text!r}"
        )
    if is_relative:
        return f"{numbers[0]:z.9f}".rstrip("0").rstrip(".") + "x"
    numbers = [
        int(number) if number.is_integer() and number < 2**53 else number for number in numbers
    ]
    return numbers if len(numbers) > 1 else numbers[0]


def build_parser() -> ArgumentParser:
    """Return the parser of the `pykmeans` program, with a subparser for each command."""
    parser = OneLineErrorParser(
        prog="pykmeans",
        description="Fast k-means with an exactly defined answer.",
        epilog=EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--version", action=VersionAction, nargs=0, help="show the version and exit"
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str, *adders: Callable[[ArgumentParser], None]) -> None:
        command = subparsers.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        for add_options in (*adders, add_general_options):
            add_options(command)

    add_command(
        "fit",
        "cluster a table and describe each cluster",
        add_table_options,
        add_column_options,
        add_fit_options,
        add_size_options,
        add_search_options,
        add_out_option,
    )
    add_command(
        "predict",
        "label new rows with a saved model",
        add_table_options,
        add_model_option,
        add_size_options,
        add_out_option,
    )
    add_command(
        "choose-k",
        "compare numbers of clusters",
        add_table_options,
        add_column_options,
        add_search_options,
    )
    add_command(
        "verify",
        "audit a saved model on the table it was fitted to",
        add_table_options,
        add_model_option,
        add_rows_option,
    )
    add_command(
        "breaks",
        "divide one column into classes, as for the colors of a map",
        add_table_options,
        add_breaks_options,
        add_out_option,
    )
    add_command(
        "codebook", "train many centers on embeddings", add_shard_options, add_codebook_options
    )
    add_command(
        "nearest",
        "find each embedding's nearest centers in a codebook",
        add_shard_options,
        add_nearest_options,
    )
    add_command("quantize", "reduce an image to a palette", add_image_options)
    add_command(
        "segment",
        "divide an image into regions by color and position",
        add_image_options,
        add_compactness_option,
    )
    return parser


def add_general_options(command: ArgumentParser) -> None:
    """Add --threads and --json to the subcommand's parser."""
    add = command.add_argument
    add("--threads", type=build_integer_type(1, 1024), metavar="N", help="default: all cores")
    add("--json", action="store_true", help="print the result for scripts")


def add_table_options(command: ArgumentParser) -> None:
    """Add the input table and the options that control how it is read."""
    add = command.add_mutually_exclusive_group(required=True).add_argument
    help_text = "CSV, TSV, Excel, Parquet or .npy; - for standard input"
    add("file", nargs="?", type=Path, metavar="FILE", help=help_text)
    add("--example", choices=["iris"], help="use this built-in table instead")
    add = command.add_argument_group("reading").add_argument
    help_text = "cluster incomplete rows by their other cells, drop them, or fill them"
    add("--missing", choices=["keep", "drop", "median"], help=help_text)
    help_text = "the line of column names; 0 for none"
    add("--header", type=build_integer_type(0, 10**6), metavar="LINE", help=help_text)
    add("--decimal", choices=["point", "comma"], help="the decimal mark, if it is ambiguous")
    help_text = "default: utf-8"
    add("--encoding", type=validate_encoding, metavar="NAME", help=help_text)
    add("--sheet", metavar="NAME", help="of a workbook (default: the first with numbers)")
    command.set_defaults(columns=[], ignore=[], categories=[], weight=None, coordinates=None)


def add_column_options(command: ArgumentParser) -> None:
    """Add the options that select and scale the columns to cluster, and weight the rows."""
    add = command.add_argument_group("columns").add_argument
    help_text = "use just these, by name or position; text too (default: the numeric)"
    add("--columns", action="append", metavar="A,B", help=help_text)
    add("--ignore", action="append", metavar="A,B", help="leave these out")
    help_text = "cluster these too, as categories, even if they hold numbers"
    add("--categories", action="append", default=[], metavar="A,B", help=help_text)
    help_text = "cluster these two columns of degrees on the sphere, and report kilometers"
    add("--coordinates", metavar="LAT,LON", help=help_text)
    add("--weight", metavar="COLUMN", help="how much each row counts, such as a survey weight")
    help_text = "default: standard, but none for .npy and --example"
    add("--scale", choices=["standard", "log", "none"], help=help_text)


def add_fit_options(command: ArgumentParser) -> None:
    """Add -k, --algorithm and the other options of `pykmeans fit` to its parser."""
    add = command.add_argument
    help_text = "the number of clusters, or auto for the separate groups (default: useful segments)"
    add("-k", type=build_integer_type(1, 10**9, "auto"), help=help_text)
    help_text = "start from this model's centers, and keep its columns and cluster numbers"
    add("--from", dest="start_model", type=Path, metavar="MODEL", help=help_text)
    help_text = "a table of centers that must not move; they are the first of the -k clusters"
    add("--fixed", type=Path, metavar="FILE", help=help_text)
    add("--report", type=Path, metavar="FILE", help="write the whole study as one .html page")
    help_text = f"{', '.join(ALGORITHMS)} (default: lloyd)"
    add("--algorithm", choices=ALGORITHMS, metavar="NAME", help=help_text)
    add("--init", metavar="NAME", help="the seeding, such as k-means++, random or maximin")
    help_text = "runs to pick the best from (default: 10, or fewer on large tables)"
    add("--starts", type=build_integer_type(1, 10_000), metavar="N", help=help_text)
    add(
        "--set",
        type=parse_assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any other parameter of the estimator",
    )
    add("--backend", choices=["rust", "reference"], help="reference is pure Python, and slow")
    add("--verify", action="store_true", help="audit the result in pure Python")
    add("--model", type=Path, metavar="FILE", help="save the model, with its columns and scaling")


def add_size_options(command: ArgumentParser) -> None:
    """Add the options that limit the sizes of the clusters."""
    description = (
        "A cluster's size is its number of rows, or its total weight if the rows have weights. "
        "A LIMIT is one number, one for each cluster (50,80,80), or a multiple of the mean (1.25x)."
    )
    add = command.add_argument_group("size limits", description).add_argument
    add("--size-min", type=parse_size_limit, metavar="LIMIT", help="the minimum size")
    add("--size-max", type=parse_size_limit, metavar="LIMIT", help="the maximum size")
    add("--equal-sizes", action="store_true", help="give every cluster the same size")


def add_search_options(command: ArgumentParser) -> None:
    """Add the options of the commands that can search for the number of clusters."""
    add = command.add_argument
    help_text = "the maximum number of clusters to try (default: 10)"
    add("--max-k", type=build_integer_type(2, 1000), default=10, metavar="K", help=help_text)
    add("--plot", type=Path, metavar="FILE", help="draw the result as .png, .svg or .pdf")
    add_seed_option(command)


def add_seed_option(command: ArgumentParser) -> None:
    """Add --seed, the random seed, to the subcommand's parser."""
    seed_type, help_text = build_integer_type(0, 2**32 - 1), "for the random starts (default: 0)"
    command.add_argument("--seed", type=seed_type, default=0, metavar="N", help=help_text)


def add_out_option(command: ArgumentParser) -> None:
    """Add --out, the file for the labeled rows, to the subcommand's parser."""
    help_text = "write the labeled rows as .csv, .tsv, .xlsx or .parquet, or the labels as .npy"
    command.add_argument("--out", type=Path, metavar="FILE", help=f"{help_text}; - prints them")


def add_model_option(command: ArgumentParser) -> None:
    """Add the required --model, a file that `pykmeans fit` saved, to the subcommand's parser."""
    command.add_argument("--model", type=Path, required=True, metavar="FILE", help="from fit")


def add_rows_option(command: ArgumentParser) -> None:
    """Add --rows, the number of labels that `pykmeans verify` checks, to its parser."""
    help_text = "how many labels to check, or all (default: as many as take a few seconds)"
    rows_type = build_integer_type(1, 10**12, "auto", "all")
    command.add_argument("--rows", type=rows_type, default="auto", metavar="N", help=help_text)


def add_breaks_options(command: ArgumentParser) -> None:
    """Add -k, --method and --column to the parser of `pykmeans breaks`."""
    add = command.add_argument
    add("-k", type=build_integer_type(1, 10**6), help="the number of classes of --method natural")
    help_text = "natural (default) has the least variance; head-tail splits at repeated means"
    add("--method", choices=["natural", "head-tail"], default="natural", help=help_text)
    help_text = "by name or position; needed if several are numeric"
    add("--column", dest="columns", action="append", metavar="NAME", help=help_text)


def add_shard_options(command: ArgumentParser) -> None:
    """Add the input embeddings and --column to the subcommand's parser."""
    add = command.add_argument
    add("file", type=Path, metavar="PATH", help="a .npy or Parquet file, or a directory of them")
    add("--column", metavar="NAME", help="the Parquet column of vectors, if there are several")


def add_codebook_options(command: ArgumentParser) -> None:
    """Add -k, --effort and the outputs to the parser of `pykmeans codebook`."""
    add = command.add_argument
    add("-k", type=build_integer_type(1, 10**9), required=True, help="the number of centers")
    help_text = "more takes longer and gives better centers (default: 1)"
    add("--effort", type=float, default=1.0, metavar="E", help=help_text)
    add("--metric", choices=["euclidean", "cosine"], default="euclidean", help="default: euclidean")
    add("--model", type=Path, metavar="FILE", help="save the codebook")
    add("--centers", type=Path, metavar="FILE", help="write the centers as .npy")
    add("--out", type=Path, metavar="FILE", help="write each row's label as .npy")
    add_seed_option(command)


def add_nearest_options(command: ArgumentParser) -> None:
    """Add --model, -m and the outputs to the parser of `pykmeans nearest`."""
    add = command.add_argument
    add("--model", type=Path, required=True, metavar="FILE", help="from codebook")
    add(
        "-m", type=build_integer_type(1, 10**9), default=1, help="centers for each row (default: 1)"
    )
    add("--out", type=Path, required=True, metavar="FILE", help="write their indices as .npy")
    add("--distances", type=Path, metavar="FILE", help="write their distances as .npy")


def add_image_options(command: ArgumentParser) -> None:
    """Add the input image, -k, --out and --seed to the parser of an image subcommand."""
    add = command.add_argument
    add("file", type=Path, metavar="IMAGE", help="PNG, JPEG, TIFF, WebP, GIF or BMP")
    help_text = "the maximum number of colors in the result"
    add("-k", type=build_integer_type(1, 2**16), required=True, help=help_text)
    add("--out", type=Path, required=True, metavar="FILE", help="a .png file")
    add_seed_option(command)


def add_compactness_option(command: ArgumentParser) -> None:
    """Add --compactness, the weight of pixel position, to the parser of `pykmeans segment`."""
    help_text = "the weight of position; 0 is color alone (default: 20)"
    command.add_argument("--compactness", type=float, default=20.0, metavar="C", help=help_text)
