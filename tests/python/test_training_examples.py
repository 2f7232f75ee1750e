"""The examples of training run as they are written. tests/peers takes them to full accuracy."""

from support import digits
from support.fashion_mnist import LANGUAGES, run_example, write_subset


def test_fashion_mnist_learns_from_a_subset_alike_in_both_languages(program, tmp_path):
    folder = write_subset(tmp_path, train=3000, test=600)
    cpp, python = (run_example(language, program, folder, 2) for language in LANGUAGES)
    (first_loss, _), (last_loss, accuracy) = cpp
    assert last_loss < first_loss
    assert accuracy > 72
    assert python == cpp


def test_the_transducer_learns_to_read_out_tones(tmp_path):
    archive = digits.write_tones(tmp_path / "tones.tar", takes=45)
    assert max(digits.run_example(archive, "--epochs", 60)) < 10
