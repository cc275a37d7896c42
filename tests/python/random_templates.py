"""Random templates and data. Expressions mostly have the type that their place asks for, so most templates run."""

import random
import re

PIECES = [
    "a",
    "b",
    "ab",
    "A",
    "Hi",
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    ",",
    "-",
    "1",
    "07",
    "2.5",
    "'",
    '"',
    "\\",
    "<",
    "&",
]
PIECES += ["é", "ß", "Σ", "İ", "中", "😀", "\xa0", "\u2028", "\x00", "\x7f", "{{ x }}", "{%", "%s", "{}"]
KEYS = ["a", "b", "role", "items", "pop", "é", "B", "_x"]
FLOATS = [0.0, -0.0, 0.5, 1.5, 2.5, -2.675, 0.1, 1e-5, 1e15, 1e16, 123456.789, 1 / 3]
TEXTS = ["x", "é", " ", "  ", "\t", "\n", "\n\n", "\n  ", " \n", "\r\n", "\xa0", "{ ", "}", "%}", "#"]
LOCALS = ["x", "y", "z"]  # the data has x and y too

# A capital letter after $ stands for a string, integer, number, boolean, list, dict, generator, test or anything.
FORMS = {
    "S": """s ; t ; $S + $S ; $A ~ $A ; $S * $I ; $S[$I] ; $S[$I:] ; $S[:$I] ; $S[$I:$I:$I] ; $S[::-1] ; $A|string
        $A|trim ; $S|trim($S) ; $A|upper ; $A|lower ; $A|title ; $A|capitalize ; $A|replace($S, $A) ; $S|reverse
        $S|replace($S, $S, $I) ; $S|indent ; $S|indent($I, $B, blank=$B) ; $S|indent($S) ; $A|center($I) ; $A|e
        $A|safe ; $S|truncate(5, $B, '~', $I) ; $A|tojson ; $A|tojson(indent=$I) ; $D|tojson($B, sort_keys=$B)
        $A|tojson(separators=($S, $S)) ; $L|join ; $G|join($S) ; $S.join($S.split()) ; $S.strip() ; $S.lstrip($S)
        $S.rstrip($S) ; $S.title() ; $S.capitalize() ; $S.upper() ; $S.lower() ; $S.replace($S, $S, $I)
        $S.removeprefix($S) ; $S.removesuffix($S) ; $S.zfill($I) ; $S.ljust($I) ; $S.rjust($I, '.')
        $S.center($I, 'é') ; '%s|%r' % ($A, $A) ; '%s' % $A ; '%+05d %-4x|%7.2f %e %g' % ($N, $I, $N, $N, $N)
        '%(a)5.2s%%' % $D ; $S % $A ; '%s-%s'|format($A, $A) ; '{} {!r} {{}}'.format($A, $A)
        '{1}{0:>4}{k:*^5}'.format($S, $A, k=$I) ; '{:+07.2f}{:03d}'.format($N, $I) ; $S.format($A) ; f($A)
        f($A, y=$A) ; g($A, $A, k=$A) ; $S|first ; $S|last""",
    "I": """i ; j ; $I + $I ; $I - $I ; $I * $I ; $I // $I ; $I % $I ; -$I ; $I ** 2 ; $S|length ; $L|length
        $D|count ; $A|int ; $S|int($I) ; $I|abs ; $S.find($S) ; $S.rfind($S, $I) ; $S.index($S) ; $S.count($S, $I, $I)
        $S.find($S, $I, $I) ; $L.count($A) ; $L.index($A) ; range($I, $I)|sum ; ns.n""",
    "N": """$I ; r ; r ; $N + $N ; $N - $N ; $N * $N ; $N / $N ; $N // $N ; $N % $N ; $N ** $I ; +$N ; $A|float
        $N|abs ; $N|round ; $N|round(2) ; $N|round(1, 'ceil') ; $N|round(method='floor') ; [$N, $N]|max
        [$N, $N]|sum""",
    "B": """$A == $A ; $A != $A ; $N < $N ; $N >= $N <= $N ; $S > $S ; $L < $L ; $S in $S ; $A in $L ; $A not in $D
        $A in $G ; not $A ; $A is $T ; $A is not $T ; $I is divisibleby $I ; $A is in $L ; $N is ge($N)
        $A is sameas false ; $S.startswith($S) ; $S.endswith(($S, $S)) ; $S.startswith($S, $I, $I) ; $S.isdigit()
        $S.isalpha() ; $S.isalnum() ; $S.isspace() ; $S.islower() ; $S.isupper() ; $B and $B ; $B or $B""",
    "L": """l ; m ; w ; [] ; [$A] ; [$A, $A, $A] ; [$S, $S, $S] ; [$N, $N] ; ($A,) ; ($A, $A) ; $L + $L ; $L * $I
        $L[$I:] ; $L[$I:$I] ; $L[$I:$I:$I] ; $L[::-1] ; $G|list ; $G|list ; $A|list ; $S.split() ; $S.split($S)
        $S.split(none, $I) ; $S.rsplit($S, $I) ; $S.rsplit(maxsplit=$I) ; $S.splitlines() ; $S.splitlines(true)
        $S.partition($S) ; $S.rpartition($S) ; $L|sort ; w|sort($B, $B) ; m|sort(attribute='role,a') ; $D|dictsort
        $D|dictsort($B, 'value') ; $D.keys() ; $D.values() ; $D.items() ; range($I) ; range($I, $I, $I)""",
    "D": """d ; e ; {} ; {$S: $A} ; {'a': $A, $A: $A} ; dict(a=$A) ; dict($D, b=$A) ; dict($D|items) ; $D.copy()
        m[$I]""",
    "G": """$L ; $L|map('string') ; $L|map('default', $A, true) ; m|map(attribute='role') ; $L|select ; $G|reject
        $L|map(attribute='a.0', default=$A) ; $G|select('$T') ; $L|reject('eq', $A) ; m|selectattr('a') ; $G|unique
        m|rejectattr('role', 'in', $L) ; m|selectattr('b', '$T') ; w|unique($B) ; $G|reverse ; $D|items""",
    "A": """$S ; $S ; $I ; $N ; $B ; $L ; $D ; x ; y ; z ; x ; y ; z ; ns.v ; none ; $L[$I] ; $D[$S] ; $D.a ; $D.role
        $A.b ; $D.pop ; $D._x ; $D['items'] is mapping ; $D.get($S) ; $D.get('a', $A) ; $A[$A] ; $A|default($A)
        $A|d($A, $B) ; $A if $A else $A ; $A if $B ; $A and $A ; $A or $A ; $G|first ; $L|last ; $L|min
        w|max($B)""",
    "T": """defined ; undefined ; none ; string ; mapping ; iterable ; sequence ; number ; integer ; float ; boolean
        true ; false ; callable ; lower ; upper ; odd ; even ; escaped""",
    "P": """index ; index0 ; revindex ; revindex0 ; first ; last ; length ; previtem ; nextitem ; depth ; depth0
        cycle(1, 2) ; changed(x)""",
}
FORMS = {kind: re.split(r" ; |\n +", forms) for kind, forms in FORMS.items()}
LEAVES = {"S": "st", "I": "ij", "N": "ir", "L": "lmw", "G": "lmw", "D": "de", "A": "xyzsil", "B": ["true", "false"]}

# The double brackets around a tag get random white space control. $V is a variable, $X a body, $Y one that is in a
# loop, and $Z one that is in a macro.
STATEMENTS = [
    *["⟦set $V = $A⟧"] * 4,
    "⟦set $V, $V = $A, $A⟧",
    "⟦set ns.v = $A⟧",
    "⟦set ns.n = ns.n + 1⟧",
    "⟦set ns.v = ns.v ~ $A⟧",
    "⟦set $V⟧$X⟦endset⟧",
    "⟦set $V | upper | trim⟧$X⟦endset⟧",
    "⟦set z = $G⟧{{ z|first }}{{ z|list }}",
    *["⟦if $A⟧$X⟦endif⟧", "⟦if $B⟧$X⟦elif $B⟧$X⟦else⟧$X⟦endif⟧"] * 2,
    *["⟦for $V in $L⟧$Y⟦endfor⟧", "⟦for $V in $G⟧$Y⟦else⟧$X⟦endfor⟧"],
    "⟦for $V in $G if $A⟧$Y⟦else⟧$X⟦endfor⟧",
    "⟦for $V in l + w if ns.n < 3⟧$Y⟦set ns.n = ns.n + 1⟧⟦endfor⟧",
    "⟦for x, y in $D.items() if $B⟧$Y⟦endfor⟧",
    "⟦with $V = $A⟧$X⟦endwith⟧",
    "⟦filter replace('x', $S)⟧$X⟦endfilter⟧",
    "⟦generation⟧$Z⟦endgeneration⟧",
    "⟦macro h($V=$A)⟧$Z⟦endmacro⟧$X{{ h() }}",
    "⟦call($V) c($A)⟧$Z⟦endcall⟧",
    "{% raw %}\n {{ x }} ⟦endraw⟧",
]
PRELUDES = {
    "ns": "{% set ns = namespace(n=0, v='') %}",
    "f(": "{% macro f(x, y=x) %}<{{ x }}{{ y }}{{ z }}>{% endmacro %}",
    "g(": "{% macro g(y) %}{{ varargs }}{{ kwargs }}{% endmacro %}",
    " c(": "{% macro c(z) %}({{ caller(z) }}){% endmacro %}",
}


class Maker:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def chance(self, probability):
        return self.random.random() < probability

    def several(self, make, most=4):
        return [make() for _ in range(self.random.randint(0, most))]

    def string(self):
        return "".join(self.several(lambda: self.pick(PIECES), self.pick([1, 2, 8])))

    def integer(self):
        return self.random.randint(-3, 6)

    def dict(self, depth=2):
        return {key: self.value(depth - 1) for key in self.several(lambda: self.pick(KEYS), 5)}

    def value(self, depth=2):
        makers = [self.string, self.string, self.integer, lambda: self.pick([*FLOATS, None, None, True, False])]
        if depth > 0:
            makers += [lambda: self.several(lambda: self.value(depth - 1)), lambda: self.dict(depth)]
        return self.pick(makers)()

    def variables(self):
        return {
            "s": self.string(),
            "t": self.string(),
            "i": self.integer(),
            "j": self.integer(),
            "r": self.pick(FLOATS),
            "d": self.dict(),
            "e": self.dict(),
            "x": self.value(),
            "y": self.value(),
            "l": self.several(self.value),
            "w": self.several(self.string),
            "m": self.several(lambda: self.dict() | {"role": self.pick(["user", "User", "tool"])}),
        }

    def expression(self, kind, depth):
        if kind in "TP":
            return self.pick(FORMS[kind])
        if self.chance(0.02):
            kind = "A"
        if depth <= 0 or self.chance(0.2):
            if kind in "SIN" and self.chance(0.6):
                return ascii({"S": self.string(), "I": self.integer(), "N": self.pick(FLOATS)}[kind])
            return self.pick(LEAVES[kind])
        text = re.sub(r"\$(\w)", lambda found: self.expression(found[1], depth - 1), self.pick(FORMS[kind]))
        return text if self.chance(0.1) else f"({text})"

    def sign(self):
        return self.pick(["", "", "", "-", "+"])

    def statement(self, depth, in_loop):
        roll = self.random.random()
        if roll < 0.25:
            return self.pick(TEXTS)
        if roll < 0.3:
            return f"{{#{self.sign()} {{{{ note #{self.sign()}#}}"
        if roll < 0.45 and in_loop:
            form = self.pick(["{{ loop.$P }}"] * 3 + ["⟦if $B⟧⟦break⟧⟦endif⟧", "⟦if $B⟧⟦continue⟧⟦endif⟧"])
        elif roll < 0.7 or depth <= 0:
            form = "{{" + self.sign() + self.pick([" $A ", " $V "]) + self.pick(["", "", "-"]) + "}}"
        else:
            form = self.pick(STATEMENTS)

        def fill(found):
            if found[0] in "⟦⟧":
                return "{%" + self.sign() + " " if found[0] == "⟦" else " " + self.sign() + "%}"
            if found[1] in "XYZ":
                return self.body(depth - 1, {"X": in_loop, "Y": True, "Z": False}[found[1]])
            return self.pick(LOCALS) if found[1] == "V" else self.expression(found[1], 1)

        return re.sub(r"\$(\w)|⟦|⟧", fill, form)

    def body(self, depth, in_loop=False):
        return "".join(self.statement(depth, in_loop) for _ in range(self.random.randint(1, 4)))

    def template(self):
        """Half are one deep expression, and half are statements with shallow ones."""
        if self.chance(0.5):
            text = "{{ " + self.expression(self.pick("SSSINBLLDA"), self.pick([1, 2, 3])) + " }}"
        else:
            text = self.body(3)
        return "".join(prelude for name, prelude in PRELUDES.items() if name in text) + text

    def damaged(self, template):
        """With a stretch cut out, doubled or replaced."""
        start = self.random.randrange(len(template) + 1)
        end = start + self.pick([0, 1, 1, 2, 5, 20])
        patch = self.pick(["", template[start:end] * 2, self.pick([*"(){}[]%#-+|.,:'\"\\ \n0_e*=", " in ", " not "])])
        return template[:start] + patch + template[end:]
