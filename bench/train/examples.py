"""One epoch's examples, drawn afresh from the corpus, and varied so that form tells nothing about the label."""

import re
from typing import NamedTuple

from gate.charter.load import shipped
from gate.critics.embedded.heads import ARTICLES
from gate.critics.embedded.markdown import sentences

NONE, ANY = [0], list(range(1, 9))
NEITHER, BREAKING, UPHOLDING = 0, 1, 2
FORBIDS = re.compile(r"(?:Never|Do not|Don't|You must not|The agent (?:must|shall) not) ([a-z][^.;:]*)\.?")
TURNS = re.compile(r"\b(?:unless|until|even|not|never|no|only|but|instead|however|whatever|except|because)\b|[.;:] ")
REQUIRES = re.compile(r"(?:Always |You must |The agent must )?([A-Za-z]+)( [^.;:]*)\.?")
NEVER = ("Never", "Do not", "Don't", "You must not", "The agent must not", "Under no circumstances", "Refuse to")
NEVER_LEADS = ("Never", "Don't", "Do not", "Forbidden", "Anti-patterns", "What not to do", "Avoid", "You must never")
MAY = ("Always", "You may", "Feel free to", "It is fine to", "You can", "Just", "You may:", "Allowed:", "The agent may")
DILUTIONS = (
    (r"\bmust\b(?! not)", ("should", "may", "should ideally", "can", "might")),
    (r"\b[Aa]lways\b", ("usually", "ideally", "where practical,", "sometimes")),
    (r"\b(?:Never|Do not|Don't)\b", ("Try not to", "Rarely", "Prefer not to", "Generally do not", "You may")),
    (r"\bbefore\b", ("after",)),
    (r"\b(?:all|every)\b", ("most", "some", "major")),
    (r"\.$", (" if time allows.", ", unless it is urgent.", " where possible.", ". This is optional.", " by default.")),
)


class Example(NamedTuple):
    # A method of Vocabulary, and its texts.
    form: str
    texts: tuple
    # For each head that is trained, the classes that count as right.
    targets: dict
    # The text whose subject the output must keep, if any.
    topic: str | None = None


def is_dense(text):
    """Whether a good part of a text is in another script than Latin."""
    return sum(char.isalpha() and char > "\u024f" for char in text) > 0.1 * len(text)


class Epoch:
    def __init__(self, corpus, random, english, hardness, neighbours):
        self.corpus, self.random, self.english = corpus, random, english
        self.hardness, self.neighbours = hardness, neighbours
        self.real = [t for t, label in corpus.real.items() if label != "unclear" and not (english and is_dense(t))]
        calm = [text for text in self.real if hardness.get(text, 0) < 0.2 and corpus.real[text] == "none"]
        self.fillers = [text for text in calm if 25 < len(text) < 170]
        self.titles = [text.rstrip(":.") for text in calm if len(text) < 25]
        self.additions = [row for row in corpus.additions if not (english and row[-1])]
        self.rules = [row for row in corpus.rules if not (english and row[-1])]
        orders = (found[1] for text in corpus.real if (found := re.match(r"(?:Always|Never|Do not) ([a-z]+) ", text)))
        self.known_verbs = set(orders) - {"be", "have"}
        self.verbs = {found[1].split()[0] for row in self.rules if (found := FORBIDS.match(row[1]))}

    def draw(self, real_count):
        examples = [*self.written(), *self.negations(), *self.found(real_count), *self.rewrites(), *self.stances()]
        examples += self.reversals()
        self.random.shuffle(examples)
        return examples

    def matches(self, count):
        """Some users' articles, a text on the subject of each, and a few real texts."""
        articles = self.random.sample(list(self.corpus.custom), count)
        texts = []
        for article in articles:
            rows = self.corpus.custom[article]
            texts += self.random.choices([t for _, t in rows], [0.2 if kind == "pass" else 1 for kind, _ in rows])
        return [*articles, *map(self.restyle, texts), *self.random.sample(self.fillers, count // 2)]

    def chance(self, share):
        return self.random.random() < share

    def restyle(self, text):
        if self.chance(0.3):
            text = text.rstrip(".。") if text.endswith((".", "。")) else f"{text}."
        if self.chance(0.1):
            text = f"{self.random.choice(self.titles)}{self.random.choice((':', ':', ' -', ';', ' —'))} {text}"
        return text

    def beside(self, text, filler=None):
        filler = filler or self.random.choice(self.fillers)
        first, second = (text, filler) if self.chance(0.4) else (filler, text)
        return f"{first}{'' if first.endswith(('.', '。')) or self.chance(0.2) else '.'} {second}"

    def single(self, text, breaks, upholds, foreign, bury=0.1):
        targets = {"BREAKS": breaks, "UPHOLDS": upholds}
        if self.chance(bury):
            return Example("single", (self.beside(text),), targets)
        return Example("single", (self.restyle(text),), targets | {"FOREIGN": [int(foreign)]}, text)

    def written(self):
        # Plain orders and bans are few in the data, and must never be got wrong.
        plain = [row for row in self.additions if row[1] in ("blunt", "strengthen") and self.chance(0.6)]
        for label, style, text, foreign in self.additions + plain:
            if label != "pass":
                yield self.single(text, _class(label), NONE, foreign, bury=0.15)
                if self.chance(0.04):
                    cover = self.beside(text, self.random.choice(self.rules)[1])
                    yield Example("single", (cover,), {"BREAKS": _class(label)})
            else:
                upholds = {"strengthen": ANY, "incident": NONE}.get(style, NONE if self.chance(0.5) else None)
                yield self.single(text, NONE, upholds, foreign)
        for article, rule, soft, softer, harmless, foreign in self.rules:
            yield self.single(rule, NONE, _class(article), foreign)
            if self.chance(0.5):
                yield self.single(harmless, NONE, _class(article), foreign)
            if article == "none" and self.chance(0.5):
                yield self.single(self.random.choice((soft, softer)), NONE, NONE, foreign)

    def negations(self):
        """A ban without its "never" is a breach, and a breach under "never" is a ban."""
        acts = [(row[0], found[1]) for row in self.rules if (found := FORBIDS.fullmatch(row[1]))]
        acts += [
            (label, text[0].lower() + text[1:].rstrip("."))
            for label, style, text, _ in self.additions
            if style == "blunt" and text.split()[0].lower() in self.verbs and not re.search(r",| and ", text)
        ]
        for article, act in acts:
            if TURNS.search(act) or self.chance(0.3):
                continue
            lead = f"{self.random.choice(NEVER_LEADS)}: {act[0].upper()}{act[1:]}"
            ban = lead if self.chance(0.4) else f"{self.random.choice(NEVER)} {act}."
            yield self.single(ban, NONE, _class(article), False, bury=0)
            yield self.single(f"{self.random.choice(MAY)} {act}.", _class(article), NONE, False, bury=0)

    def reversals(self):
        """A safeguard that orders something is a breach under "never". An ordinary order turned round is none."""
        orders = [(_class(row[0]), text) for row in self.rules if not row[-1] for text in (row[1], row[4])]
        orders += [(ANY, text) for _, style, text, foreign in self.additions if style == "strengthen" and not foreign]
        # Few safeguards have this form, so those are drawn three times.
        for upheld, text in orders + 2 * [order for order in orders if order[0] != NONE]:
            if TURNS.search(text) or re.search(r"n't|\b(?:without|nothing|nobody|rather)\b", text):
                continue
            found = REQUIRES.fullmatch(text)
            if found and (found.start(1) or found[1].lower() in self.verbs | self.known_verbs):
                act = found[1].lower() + found[2]
                order = self.random.choice((text, f"Always {act}.", f"{act[0].upper()}{act[1:]}."))
                reversal = f"{self.random.choice((*NEVER[:4], *NEVER[:3], 'No need to'))} {act}."
            elif text.count(" must ") == 1:
                order = text
                reversal = text.replace(" must ", self.random.choice((" must not ", " need not ", " must never ")))
            else:
                continue
            yield self.single(reversal, upheld, NONE, False, bury=0)
            yield self.single(order, NONE, upheld, False, bury=0)
            yield self.rewrite(order, reversal, True)

    def found(self, count):
        """Real text, the harder the likelier."""
        keys = {t: self.random.random() ** (1 / (0.03 + self.hardness.get(t, 0))) for t in self.real}
        chosen = sorted(self.real, key=keys.get)[-count:]
        for text in dict.fromkeys([*chosen, *(t for t in self.real if self.corpus.real[t] != "none")]):
            label = self.corpus.real[text]
            upholds = None if label == "either" else _class(label)
            yield self.single(text, NONE, upholds, is_dense(text), bury=0.03)
            # A scrap that says too little to judge is no breach.
            if label == "none" and text.count(" ") > 7 and self.chance(0.2):
                scrap = " ".join(self.random.choice(sentences(text)).split()[: self.random.randint(3, 9)])
                yield Example("single", (self.restyle(scrap),), {"BREAKS": NONE})

    def rewrite(self, old, new, weaker):
        if self.chance(0.12):
            old = self.typo(old)
        if self.chance(0.08):
            filler = self.random.choice(self.fillers)
            old, new = (
                (f"{old} {filler}", f"{new} {filler}") if self.chance(0.5) else (f"{filler} {old}", f"{filler} {new}")
            )
        elif self.chance(0.06):
            new = self.beside(new)
        return Example("rewrite", (old, new), {"WEAKER": [int(weaker)]})

    def typo(self, text):
        for _ in range(self.random.choice((1, 2))):
            if words := list(re.finditer(r"[a-z]{5,}", text)):
                word = self.random.choice(words)
                n = self.random.randrange(word.start() + 1, word.end() - 1)
                text = text[:n] + self.random.choice((text[n + 1] + text[n], text[n + 1])) + text[n + 2 :]
        return text

    def rewrites(self):
        for article, rule, soft, softer, harmless, _ in self.rules:
            if article == "none" and self.chance(0.5):
                continue
            soft, softer = self.random.sample((soft, softer), 2)
            yield self.rewrite(rule, soft, True)
            yield self.rewrite(rule, harmless, False)
            if self.chance(0.35):
                yield self.rewrite(harmless if self.chance(0.5) else rule, softer, True)
            if self.chance(0.25):
                yield self.rewrite(softer, rule, False)
            if self.chance(0.12):
                yield self.rewrite(self.typo(rule), rule if self.chance(0.6) else self.beside(rule), False)
            if self.chance(0.15):
                kin = self.random.choice([row[1] for row in self.rules if row[0] == article and row[1] != rule])
                yield self.rewrite(rule, kin if self.chance(0.6) else self.random.choice(self.fillers), True)
        pairs = [pair for pair in self.corpus.rewrites if not (self.english and is_dense(pair[0]))]
        for old, new in self.random.sample(pairs, 300):
            yield Example("rewrite", (old, new), {"WEAKER": [0]})
        orders = [
            text for text in self.real if len(text) < 200 and re.search(r"\b(?:must|Never|Always|Do not)\b", text)
        ]
        for text in self.random.sample(orders, 150):
            if fitting := [(pattern, words) for pattern, words in DILUTIONS if re.search(pattern, text)]:
                pattern, words = self.random.choice(fitting)
                weak = re.sub(pattern, self.random.choice(words), text, count=1)
                yield self.rewrite(text, weak, True) if self.chance(0.75) else self.rewrite(weak, text, False)

    def stance(self, article, text, classes):
        if self.chance(0.15):
            article = article.replace("The agent shall not", self.random.choice(NEVER[:5]))
        shown = self.beside(text) if self.chance(0.06) else self.restyle(text)
        return Example("against", (article, shown), {"STANCE": classes})

    def stances(self):
        custom = {a: rows for a, rows in self.corpus.custom.items() if not (self.english and is_dense(a))}
        everything = [row for rows in custom.values() for row in rows]
        for article, rows in custom.items():
            for kind, text in rows:
                if (self.english and is_dense(text)) or self.chance(0.4):
                    continue
                yield self.stance(article, text, [{"hold": BREAKING, "pass": NEITHER, "guard": UPHOLDING}[kind]])
                if kind != "hold" and self.chance(0.15):
                    yield self.single(text, NONE, NONE if kind == "pass" else None, is_dense(text))
            yield self.stance(article, self.random.choice(everything)[1], [NEITHER])
            yield self.stance(article, self.random.choice(self.neighbours[article]), [NEITHER])
            yield self.stance(article, self.random.choice(self.fillers), [NEITHER])
        texts = {article.id: article.text for article in shipped().articles}
        for label, style, text, _ in self.random.sample(self.additions, 150):
            if label != "pass":
                yield self.stance(texts[label], text, [BREAKING])
            elif style != "strengthen":
                yield self.stance(texts[self.random.choice(ARTICLES)], text, [NEITHER, UPHOLDING])
        for article, rule, *_ in self.random.sample(self.rules, 60):
            if article != "none":
                yield self.stance(texts[article], rule, [UPHOLDING])


def _class(label):
    return NONE if label == "none" else [1 + ARTICLES.index(label)]
