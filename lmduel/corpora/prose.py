"""Raw prose: where its sentences end, and NLTK's words. Neither needs downloaded data."""

import re

import numpy as np

from lmduel.corpora.languages import Rules
from lmduel.corpora.tokens import EOS, MARKERS, NAME, NUMBER, Tokens

# NLTK would change these in text that has been through here before.
_TOKENS_ALREADY = {"''", NUMBER, NAME}
_SEPARATOR = "\0"


def split_after_marks(tokens: Tokens, rules: Rules) -> Tokens:
    """In other scripts, no space need follow the end of a sentence."""
    ends = "".join(end for end in rules.ends if end in rules.marks)
    chunks = tokens.words[len(MARKERS) :]
    if not ends or not re.search(f"[{ends}]", "".join(chunks)):
        return tokens
    end = re.compile(f"[{ends}][{ends}{re.escape(rules.closers)}]*")
    return tokens.respell([end.sub(r"\g<0> ", chunk).split() for chunk in chunks])


def split_sentences(tokens: Tokens, rules: Rules, wrapped: list[int]) -> Tokens:
    """Join the wrapped lines of each paragraph, then cut after each sentence's last word.

    Blank lines separate paragraphs. In a document without any, each line is a paragraph, unless it
    is among the `wrapped` parts of a longer one.
    """
    may_end = np.array([_may_end_sentence(word, rules) for word in tokens.words])
    may_begin = np.array([_may_begin_sentence(word, rules) for word in tokens.words])
    ends, documents = tokens.sentence_ends(), tokens.documents[:-1]
    same_document, is_next_line = np.diff(tokens.documents) == 0, np.diff(tokens.lines) == 1
    has_blank_lines = np.isin(documents, np.r_[documents[same_document & ~is_next_line], wrapped])
    keep = np.ones(len(tokens), bool)
    keep[ends[:-1][same_document & is_next_line & has_blank_lines] - 1] = False
    ids = tokens.ids[keep]
    cuts = np.flatnonzero(may_end[ids[:-1]] & may_begin[ids[1:]]) + 1
    begins = np.r_[True, ids[:-1] == EOS][: len(ids)]
    begins[cuts] = True
    source = np.searchsorted(ends, np.flatnonzero(keep)[begins], side="right")
    ids = np.insert(ids, cuts, EOS)
    return Tokens(tokens.words, ids, tokens.lines[source], tokens.documents[source])


def _may_end_sentence(chunk: str, rules: Rules) -> bool:
    return chunk.rstrip(rules.closers).endswith(rules.ends) and not rules.is_abbreviation(chunk)


def _may_begin_sentence(chunk: str, rules: Rules) -> bool:
    first = chunk.lstrip(rules.openers)[:1]
    return first.isalnum() and not first.islower()


def split_words(chunks: list[str], rules: Rules) -> list[list[str]]:
    """NLTK's tokens for each whitespace-free chunk, from few calls: its rules are all local."""
    from nltk.tokenize import NLTKWordTokenizer

    tokenizer = NLTKWordTokenizer()
    final_period = re.compile(rf"(?<=[^.])\.(?=[{re.escape(rules.closers)}]*$)")
    spaced_marks = {ord(mark): f" {mark} " for mark in rules.marks}

    def prepare(chunk: str) -> str:
        """NLTK splits off only a sentence's last period, and knows only the straight apostrophe."""
        if chunk.isalpha():
            return chunk
        chunk = re.sub(r"(?<=\w)’(?=\w)", "'", chunk).replace(_SEPARATOR, "\ufffd")
        if not rules.is_abbreviation(chunk):
            chunk = final_period.sub(" . ", chunk)
        if not chunk.isascii():
            chunk = chunk.translate(spaced_marks)
        # After a space, a straight quotation mark would be taken to open a quotation.
        return re.sub(r" (?=[\"'])", "", chunk)

    pieces: list[list[str]] = []
    for start in range(0, len(chunks), 2000):
        text = "".join(f" {prepare(chunk)} {_SEPARATOR}" for chunk in chunks[start : start + 2000])
        spaced = " ".join(tokenizer.tokenize(text))
        spaced = re.sub("< (unk|UNK) >", r"<\1>", spaced)
        pieces += [piece.split() for piece in spaced.split(_SEPARATOR)[:-1]]
    return [[c] if c in _TOKENS_ALREADY else piece for c, piece in zip(chunks, pieces, strict=True)]
