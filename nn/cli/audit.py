"""The command that checks a user's own backpropagation: `audit`."""

from argparse import REMAINDER, Namespace

import autograd_mini as ag

from .shared import AddCommand, remark


def add_commands(command: AddCommand) -> None:
    about = "run a script or a notebook, and find the faulty line in its backpropagation"
    parser = command("audit", about, ["audit network.py", "audit -o graph.svg train.py --seed 1"])
    parser.set_defaults(run=audit)
    drawing = "draw the program's graph, with the fault marked: .svg, .png, .pdf or .dot"
    parser.add_argument("-o", "--output", metavar="FILE", help=drawing)
    parser.add_argument("script", help="a .py or .ipynb file. It is run, with your permissions")
    theirs = "for the script. To give it an -o of its own, put -- before these"
    parser.add_argument("arguments", nargs=REMAINDER, metavar="ARG", help=theirs)


def audit(options: Namespace) -> int:
    arguments, output = list(options.arguments), options.output
    for flag in ("-o", "--output"):
        ours = arguments[: arguments.index("--")] if "--" in arguments else arguments
        if flag in ours[:-1] and not output:
            output = arguments.pop(arguments.index(flag) + 1)
            arguments.remove(flag)
    if "--" in arguments:
        arguments.remove("--")
    report = ag.audit(options.script, *arguments)
    print(report)
    if output:
        remark(f"Saved {report.draw().save(output)}")
    return 0 if report.ok else 1
