"""treadle.ray where Ray is missing. The tests that need Ray are in tests/ray."""

from support.processes import python, run


def test_a_missing_ray_is_an_error_that_says_what_to_install():
    script = """
        assert "treadle.ray" not in sys.modules
        sys.modules["ray"] = None
        try:
            treadle.ray
        except ModuleNotFoundError as error:
            print(error)
    """
    (message,) = run(*python(script)).lines
    assert message.startswith("treadle.ray needs Ray Data") and "pip install" in message
