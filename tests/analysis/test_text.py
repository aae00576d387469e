import pytest

from tinysweep.core import digits, text
from tinysweep.core.stats import Interval


@pytest.mark.parametrize(
    ("estimate", "written"),
    [
        (Interval(12.3456, 12.0, 12.76), "12.3 ± 0.4"),
        (Interval(12.3456, 12.2, 12.4), "12.35 ± 0.15"),
        (Interval(12345.6, 12020, 12400), "12,300 ± 300"),
        (Interval(12.3456, 12.34559, 12.34561), "12.35 ± 0.01"),
        (Interval(3.0, 1.0, 90.0), "3.0 (1.0–90)"),
        (Interval(0.012345, None, None), "0.012"),
        (Interval(9.996, 9.996, 9.996), "10.0"),
    ],
)
def test_digits_match_the_uncertainty(estimate, written):
    assert digits.uncertain(estimate) == written


def test_markdown_keeps_names_as_text_and_plain_names_searchable():
    assert text.markdown("matmul_4096 _x_ a|b $x$ <b> &\n[y]") == r"matmul_4096 \_x\_ a\|b \$x\$ &lt;b&gt; &amp; \[y\]"


def test_latex_keeps_names_as_text():
    assert text.latex("a_b & 50% $x -- é中") == r"a\_b \& 50\% \$x -{}- \'{e}{[}U+4E2D{]}"


def test_a_shortened_name_keeps_both_ends():
    assert text.shorten("encoder_layer_attention_12", 11) == "encod…on_12"
