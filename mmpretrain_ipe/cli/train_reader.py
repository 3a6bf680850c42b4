"""Train the sentence reader on the shipped corpus and your own sentences, or score a reader."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.outputs import check_output
from mmpretrain_ipe.fileio.text import read_text
from mmpretrain_ipe.preference.language import read_sentence
from mmpretrain_ipe.preference.language.examples import read_corpus, read_examples
from mmpretrain_ipe.preference.language.scoring import HELD_OUT, read_cases, score
from mmpretrain_ipe.preference.language.stored import DEFAULT_ENCODER, Card

_DEFAULT_OUT = Path("work_dirs/reader.safetensors")
# A few sentences of a user's would otherwise be lost among the thousands that ship.
_MOST_REPEATS, _OWN_SHARE = 8, 0.1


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
    add = parser.add_argument_group("scoring, in place of training").add_argument
    add("--score", metavar="SET", help="dev, test, or a JSON Lines file of your own")
    add("--reader", type=Path, help="the reader to score (default: the shipped one)")
    add("--classes", type=Path, help="the class names, one a line (default: CIFAR-100's)")
    add("--mistakes", action="store_true", help="list the sentences that were read wrongly")


def run(args: argparse.Namespace) -> None:
    """Train or score."""
    if args.score:
        if args.sentences or args.frozen or args.anchors or args.epochs:
            raise UserError("--score does not train. Train first, then score with --reader FILE.")
        _score(args)
    elif args.reader or args.classes or args.mistakes:
        raise UserError("--reader, --classes and --mistakes belong to scoring. Add --score dev.")
    else:
        _train(args)


def _score(args: argparse.Namespace) -> None:
    shipped = args.score in ("dev", "test")
    cases = read_cases(HELD_OUT / f"{args.score}.jsonl" if shipped else args.score)
    listed = read_text(args.classes or HELD_OUT / "classes.txt").splitlines()
    classes = [name.strip() for name in listed if name.strip()]
    scores = score(partial(read_sentence, reader=args.reader), cases, classes)
    if args.mistakes:
        print(*scores.mistakes, sep="\n")
    print(scores.table())


def _train(args: argparse.Namespace) -> None:
    if args.epochs is not None and args.epochs < 1:
        raise UserError(f"--epochs is {args.epochs}. Give 1 or more.")
    if args.no_corpus and not args.sentences:
        raise UserError("--no-corpus leaves nothing to train on. Give a file of sentences.")
    if args.out.suffix != ".safetensors":
        raise UserError(f"--out is {args.out}. Give a file name that ends in .safetensors.")
    own = [example for path in args.sentences for example in read_examples(path)]
    corpus = [] if args.no_corpus else read_corpus()
    repeats = min(max(int(_OWN_SHARE * len(corpus) / max(len(own), 1)), 1), _MOST_REPEATS)
    check_output(args.out, [*args.sentences, args.anchors])

    from mmpretrain_ipe.preference.language import training

    recipe = training.FROZEN if args.frozen else training.ADAPTED
    recipe = replace(recipe, epochs=args.epochs or recipe.epochs, loss=args.loss, seed=args.seed)
    encoder = str(Path(args.encoder).resolve()) if Path(args.encoder).is_dir() else args.encoder
    targets = training.label_targets(args.anchors)
    card = Card(encoder, recipe.rank, targets, not args.anchors, args.multilingual)
    log = partial(print, flush=True)
    log(f"Training on {len(corpus):,} shipped sentences and {len(own):,} of yours.")
    training.train_reader(corpus + own * repeats, card, recipe, args.out, log)
    log(f"Wrote {args.out}. Score it with: --score dev --reader {args.out}")
