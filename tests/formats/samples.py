"""One small network, written in every format. P(c = c0 | a, b) is 0.1, 0.2, ... 0.6, with b fastest."""

VARIABLES = """
variable a { type discrete [ 2 ] { a0, a1 }; }
variable b { type discrete [ 3 ] { b0, b1, b2 }; }
variable c { type discrete [ 2 ] { c0, c1 }; }
probability ( a ) { table 0.25, 0.75; }
probability ( b ) { table 0.5, 0.25, 0.25; }
"""
ROWS = """(a0, b0) 0.1, 0.9;
(a0, b1) 0.2, 0.8;
(a0, b2) 0.3, 0.7;
(a1, b0) 0.4, 0.6;
(a1, b1) 0.5, 0.5;
(a1, b2) 0.6, 0.4;"""


def bif(body=ROWS):
    return f"network n {{ }}{VARIABLES}probability ( c | a, b ) {{\n{body}\n}}\n"


TABLE = "0.1 0.9 0.2 0.8 0.3 0.7 0.4 0.6 0.5 0.5 0.6 0.4"
UAI = f"BAYES\n3\n2 3 2\n3\n1 0\n1 1\n3 0 1 2\n2\n0.25 0.75\n3\n0.5 0.25 0.25\n12\n{TABLE}\n"
NET = """net { node_size = (40 40); }  % a comment
node a { label = "A; % {"; states = ("a0" "a1"); }
discrete node b { states = (b0 b1 b2); }
node c { states = ("c0" "c1"); }
potential (a) { data = (0.25 0.75); }
potential (b |) { data = (0.5 0.25 0.25); }
potential (c | a b) {
  data = (((0.1 0.9) (0.2 0.8) (0.3 0.7))  % a=a0; 1 2
          ((0.4 0.6) (0.5 0.5) (0.6 0.4)));
}
"""
XMLBIF = f"""<?xml version="1.0"?>
<BIF VERSION="0.3"><NETWORK><NAME>n</NAME>
<VARIABLE TYPE="nature"><NAME>a</NAME><OUTCOME>a0</OUTCOME><OUTCOME>a1</OUTCOME></VARIABLE>
<VARIABLE><NAME>b</NAME><OUTCOME>b0</OUTCOME><OUTCOME>b1</OUTCOME><OUTCOME>b2</OUTCOME></VARIABLE>
<VARIABLE><NAME>c</NAME><OUTCOME>c0</OUTCOME><OUTCOME>c1</OUTCOME></VARIABLE>
<DEFINITION><FOR>a</FOR><TABLE>0.25 0.75</TABLE></DEFINITION>
<DEFINITION><FOR>b</FOR><TABLE>0.5 0.25 0.25</TABLE></DEFINITION>
<DEFINITION><FOR>c</FOR><GIVEN>a</GIVEN><GIVEN>b</GIVEN><TABLE>{TABLE}</TABLE></DEFINITION>
</NETWORK></BIF>
"""


def xdsl(kind="cpt", body=f"<probabilities>{TABLE}</probabilities>", states=2, extensions=""):
    listed = "".join(f'<state id="c{state}"/>' for state in range(states))
    return f"""<?xml version="1.0" encoding="ISO-8859-1"?>
<smile version="1.0" id="n"><nodes>
<cpt id="a"><state id="a0"/><state id="a1"/><probabilities>0.25 0.75</probabilities></cpt>
<cpt id="b"><state id="b0"/><state id="b1"/><state id="b2"/><probabilities>0.5 0.25 0.25</probabilities></cpt>
<{kind} id="c">{listed}<parents>a b</parents>{body}</{kind}>
</nodes>{extensions}</smile>
"""


MODELS = {"m.bif": bif(), "m.uai": UAI, "m.net": NET, "m.xmlbif": XMLBIF, "m.xdsl": xdsl()}
