"""Train the sentence reader on the shipped corpus and your own sentences, or score a reader."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.outputs import check_output
from mmpretrain_ipe.fileio.text import read_text
from mmpretrain_ipe.preference.language import read_sentence
from mmpretrain_ipe.preference.language.rule_scoring import read_class_sets, score_rules
from mmpretrain_ipe.preference.language.scoring import HELD_OUT, read_cases, score
from mmpretrain_ipe.preference.language.stored import DEFAULT_ENCODER, Card

_DEFAULT_OUT = Path("work_dirs/reader.safetensors")
_SHIPPED_SETS = ("dev", "test", "rules_dev", "rules_test")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument_group("training").add_argument
    add("sentences", nargs="*", type=Path, help="CSV or TSV files of more sentences: label, text")
    add("--out", type=Path, default=_DEFAULT_OUT, help="the file to write (default: %(default)s)")
    add("--encoder", default=DEFAULT_ENCODER, help="a sentence-transformers model or its folder")
    add("--multilingual", action="store_true", help="read other languages, as the encoder can")
    add("--frozen", action="store_true", help="the paper's reader: an MLP on the frozen encoder")
    add("--loss", choices=("kl", "mse"), default="kl", help="the loss on the preference vector")
    add("--anchors", type=Path, metavar="MODEL", help="aim at the anchors in this model.pth")
    add("--epochs", type=int, help="passes over the sentences, if not the recipe's own number")
    add("--seed", type=int, default=0, help="the random seed")
    add("--no-corpus", action="store_true", help="leave the shipped sentences out")
    add("--only", choices=("direction", "tagger"), help="keep the other network as it is shipped")
    add = parser.add_argument_group("scoring, in place of training").add_argument
    add("--score", metavar="SET", help=f"{', '.join(_SHIPPED_SETS)}, or a JSON Lines file")
    add("--reader", type=Path, help="the reader to score (default: the shipped one)")
    add("--classes", type=Path, help="the class names, one a line; for rules, a JSON file of sets")
    add("--mistakes", action="store_true", help="list the sentences that were read wrongly")


def run(args: argparse.Namespace) -> None:
    """Train or score."""
    if args.score:
        if args.sentences or args.frozen or args.anchors or args.epochs or args.only:
            raise UserError("--score does not train. Train first, then score with --reader FILE.")
        _score(args)
    elif args.reader or args.classes or args.mistakes:
        raise UserError("--reader, --classes and --mistakes belong to scoring. Add --score dev.")
    else:
        _train(args)


def _score(args: argparse.Namespace) -> None:
    is_shipped = args.score in _SHIPPED_SETS
    cases = read_cases(HELD_OUT / f"{args.score}.jsonl" if is_shipped else args.score)
    read = partial(read_sentence, reader=args.reader)
    if "set" in cases[0]:
        sets = read_class_sets(args.classes or HELD_OUT / "rules_classes.json")
        scores = score_rules(read, cases, sets)
    else:
        listed = read_text(args.classes or HELD_OUT / "classes.txt").splitlines()
        scores = score(read, cases, [name.strip() for name in listed if name.strip()])
    if args.mistakes:
        print(*scores.mistakes, sep="\n")
    print(scores.table(), scores.timing(), sep="\n")


def _train(args: argparse.Namespace) -> None:
    if args.epochs is not None and args.epochs < 1:
        raise UserError(f"--epochs is {args.epochs}. Give 1 or more.")
    if args.no_corpus and not args.sentences:
        raise UserError("--no-corpus leaves nothing to train on. Give a file of sentences.")
    if args.out.suffix != ".safetensors":
        raise UserError(f"--out is {args.out}. Give a file name that ends in .safetensors.")
    if args.only == "tagger" and (args.frozen or args.anchors or args.multilingual):
        raise UserError("--only tagger keeps the shipped direction network. Leave one option out.")
    check_output(args.out, [*args.sentences, args.anchors])

    from mmpretrain_ipe.preference.language import training
    from mmpretrain_ipe.preference.language.training_data import Corpus, read_own, shipped_corpus

    own = read_own(args.sentences)
    corpus = Corpus() if args.no_corpus else shipped_corpus()
    encoder = str(Path(args.encoder).resolve()) if Path(args.encoder).is_dir() else args.encoder
    direction = replace(training.FROZEN if args.frozen else training.ADAPTED, loss=args.loss)
    targets = training.label_targets(args.anchors)
    card = Card(encoder, direction.rank, targets, not args.anchors, args.multilingual)
    plan = training.Plan(direction, args.epochs, args.seed, args.only, has_own=bool(own))
    log = partial(print, flush=True)
    log(f"Training on {len(corpus):,} shipped sentences and {len(own):,} of yours.")
    training.train_reader(corpus.with_own(own), card, plan, args.out, log)
    log(f"Wrote {args.out}. Score it with: --score dev --reader {args.out}")
