"""The commands and their options. It imports nothing of the product, so that help is instant."""

from __future__ import annotations

import argparse
from argparse import ArgumentParser, BooleanOptionalAction
from pathlib import Path
from typing import Any, NoReturn

_SHARED: dict[str, dict[str, Any]] = {
    "--mpp": {"help": "µm per pixel, remembered; of several slides, for those that state none"},
    "--model": {"metavar": "M", "help": "anorak, its .h5 file, a folder or a Hugging Face id"},
    "--device": {"default": "auto", "metavar": "D", "help": "auto, cpu, cuda, cuda:N or mps"},
    "--force": {"action": "store_true", "help": "replace a file that is not ours, or was edited"},
    "--votes": {"type": int, "choices": (1, 9), "help": "9 (default), or 1 for a quicker map"},
    "--coarse": {"action": "store_true", "help": "also map slides far too coarse for the model"},
    "--scheduler": {"metavar": "ADDRESS", "help": "a dask.distributed scheduler to run on"},
    "--blind": {"action": "store_true", "help": "hide other readers' work until you sign"},
    "--hide-model": {"action": "store_true", "help": "read blind, and without the model's map"},
    "--json": {"action": "store_true", "help": "print one JSON object"},
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def _choice(text: str) -> str:
    return "-".join(text.lower().split())


def build_parser() -> ArgumentParser:
    common = _Parser(add_help=False)
    common.add_argument(
        "--workspace",
        type=Path,
        metavar="DIR",
        default=argparse.SUPPRESS,
        help="where reviews are kept (default: LACPATTERN_WORKSPACE, or your data folder)",
    )
    common.add_argument(
        "--reader",
        metavar="NAME",
        default=argparse.SUPPRESS,
        help="whose corrections, findings and sign-offs (default: LACPATTERN_READER, or unnamed)",
    )
    parser = _Parser(
        prog="lacpattern",
        description="Review growth patterns in lung adenocarcinoma. For research use only.",
        parents=[common],
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, module: str, summary: str, shared: str = "") -> Any:
        sub = commands.add_parser(name, help=summary, description=summary, parents=[common])
        sub.set_defaults(run=f"{module}:{name.replace('import', 'import_file')}")
        for option in shared.split():
            sub.add_argument(option, **_SHARED[option])
        return sub.add_argument

    add = command("demo", "window", "try it on a drawn slide", "--device")
    add("--headless", action="store_true", help="write a picture and a report; open no window")
    add("--out", type=Path, metavar="DIR", help="where to write (default: lacpattern-demo)")

    add = command("view", "window", "review the slides of one tumour", "--model --mpp --device")
    add("slides", nargs="*", type=Path, metavar="SLIDE")

    add = command("info", "slides", "describe a slide or an annotation file", "--json --mpp")
    add("file", type=Path, metavar="SLIDE|ANNOTATIONS")

    shared = "--model --mpp --device --json --force --votes --coarse --scheduler"
    add = command("predict", "slides", "map slides or folders", shared)
    add("slides", nargs="+", type=Path, metavar="SLIDE")
    add("--out", type=Path, metavar="FILE.csv", help="write the table of the cohort")

    add = command("report", "cases", "percentages and grade of one tumour", "--json --mpp --force")
    add("slides", nargs="*", type=Path, metavar="SLIDE")
    add("--out", type=Path, metavar="FILE", help=".csv, .json, .txt, .html or .pdf")
    add("--case", metavar="NAME", help="a saved case, in place of slides; as signed, if it is")
    add("--version", type=int, metavar="N", help="an earlier signed version; 0 for the draft")

    add = command(
        "case", "cases", "list cases, or make or change one", "--mpp --blind --hide-model"
    )
    add("name", nargs="?", metavar="NAME")
    add("--search", default="", metavar="WORDS", help="list only the cases that match")
    add("--rename", metavar="NAME")
    add("--archive", action=BooleanOptionalAction, help="with no name, list the archived cases")
    for verb in ("add", "remove", "include", "exclude"):
        add(f"--{verb}", nargs="+", action="extend", type=Path, default=[], metavar="SLIDE")
    moved = "put a file in the place of a slide that has moved or is gone"
    add(
        "--relink",
        nargs=2,
        action="append",
        type=Path,
        default=[],
        metavar=("OLD", "NEW"),
        help=moved,
    )
    add("--specimen", type=lambda text: text.strip().lower(), choices=("resection", "biopsy"))
    add("--prior-therapy", action=BooleanOptionalAction)
    add("--mucinous", action=BooleanOptionalAction)
    add("--grade-pure-lepidic", action=BooleanOptionalAction, help="whether it is invasive")
    final = "final percentages (N may be <5), or 'none'"
    add("--percent", action="append", metavar="PATTERN=N,...", help=final)
    add("--keep-rounded", action="store_true", help="grade by the rounded percentages")
    add("--predominant", metavar="PATTERN", help="settle a tie")
    add(
        "--looked-for", action="append", metavar="PATTERN,...", help="patterns that the model lacks"
    )
    add("--total-size", metavar="MM")
    add("--invasive-size", metavar="MM")
    add("--keep-sizes", action="store_true", help="confirm sizes that disagree with the shares")
    add("--site", metavar="TEXT", help="such as 'right upper lobe', or 'none'")
    for finding in ("air-spaces", "pleural-invasion", "lymphovascular-invasion"):
        add(f"--{finding}", type=_choice, choices=("present", "not-seen", "cannot-tell", "none"))
    add("--margins", type=_choice, choices=("clear", "involved", "cannot-tell", "none"))
    add("--comment", metavar="TEXT", help="or 'none'")

    add = command("repair", "cases", "give up damaged edits and records, and keep the rest")
    add("slides", nargs="*", type=Path, metavar="SLIDE")
    add("--case", metavar="NAME", help="a saved case and its slides, in place of slides")

    add = command("sign", "cases", "freeze a case's result")
    add("name", metavar="NAME")
    add("--by", required=True, metavar="PERSON")
    add("--reason", default="", help="why a signed case is amended")

    shared = "--model --device --force --votes --coarse --scheduler"
    add = command("study", "study", "map a sheet's cases, and write one row for each", shared)
    add("sheet", type=Path, metavar="SHEET", help=".csv or .xlsx, with the columns case and slide")
    add("--out", required=True, type=Path, metavar="TABLE.csv")

    add = command("agreement", "study", "compare two readers over their cases", "--json --force")
    for name in ("first", "second"):
        add(name, metavar="READER", help="a name, 'unnamed' or 'model'")
    add("--plot", type=Path, metavar="FILE.png", help="draw the grades and the differences")

    add = command("consensus", "study", "start a read from what two readers agree on")
    add("name", metavar="CASE")
    for name in ("first", "second"):
        add(name, metavar="READER")

    add = command("pack", "study", "write a case, without its slides, as one file", "--force")
    add("name", metavar="CASE")
    add("--out", required=True, type=Path, metavar="FILE")

    add = command(
        "unpack", "study", "merge a packed case into the workspace", "--blind --hide-model"
    )
    add("file", type=Path, metavar="FILE")
    add("--slides", type=Path, metavar="FOLDER", help="where to look for its slides")

    add = command("relink", "study", "find the cases' missing slides in a folder")
    add("folder", type=Path, metavar="FOLDER")

    add = command("import", "exchange", "add annotations to a slide as corrections", "--mpp")
    add("slide", type=Path, metavar="SLIDE")
    add("annotations", type=Path, metavar="ANNOTATIONS")
    add("--map", action="append", default=[], metavar="LABEL=CLASS", help="CLASS may be 'skip'")

    add = command("export", "exchange", "write corrections or maps", "--mpp --force")
    add("slides", nargs="+", type=Path, metavar="SLIDE")
    add("--format", required=True, type=str.lower, help="geojson, imagescope, asap or dataset")
    add("--out", required=True, metavar="PATH", help="a folder, for several slides")
    add("--source", choices=("corrections", "map"), default="corrections")
    add("--keep-names", action="store_true", help="keep files' and people's names in a data set")
    add("--image-mpp", default="1", metavar="MPP", help="a data set's pixel size (default: 1)")

    add = command("train", "training", "train a model", "--mpp --device")
    add("data", nargs="+", type=Path, metavar="DATASET|SLIDE")
    add("--out", required=True, type=Path, metavar="MODEL")
    recipes = "quick (default), finetune, alexnet, alexnet-pretrained, googlenet, resnet50, deeplab"
    add("--recipe", default="quick", type=str.lower, metavar="R", help=recipes)
    add("--from", dest="start", metavar="MODEL", help="go on from this model, keeping what it knew")
    add("--epochs", type=int, metavar="N")
    add("--encoder", metavar="E", help="a timm model's folder or Hugging Face id, or 'built-in'")
    add("--seed", type=int, default=0, metavar="N")
    add("--batch-size", type=int, metavar="N")
    add("--validation", type=float, metavar="SHARE", help="of the cases, to hold out and score on")
    add("--encoder-mpp", type=float, metavar="MPP", help="for quick and finetune")
    add("--wsinfer", action="store_true", help="also save a tile model in WSInfer's format")

    shared = "--mpp --device --json --force"
    add = command("evaluate", "training", "score a model against labels", shared)
    add("data", nargs="*", type=Path, metavar="DATASET|SLIDE", help="with none, the spot checks")
    add("--model", **_SHARED["--model"])
    add("--plot", type=Path, metavar="FILE.png", help="draw the confusion matrix and ROC curves")

    add = command("cache", "slides", "show the cache's size; it holds no corrections")
    add("--clear", action="store_true", help="delete it; maps are computed again when needed")
    return parser
