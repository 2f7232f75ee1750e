"""Mixed requests, by the thousand. `./test full` repeats them under the thread sanitizer."""

from support.server import serving, wait_for
from support.soak import Soak, soak_flags


def test_every_answer_is_the_one_that_it_gets_alone(program, tmp_path, full_size):
    count = 10_000 if full_size else 500
    with serving(program, *soak_flags(tmp_path)) as server:
        kinds = Soak(server).run(range(count))
        wait_for(lambda: server.metric("treadle_requests_active") == 0)
        assert len(kinds) == 6
        assert server.metric("treadle_requests_queued") == 0
        assert server.metric("treadle_requests_total", 'status="499"') > 0
        assert server.metric("treadle_requests_total", 'status="50') == 0
        assert server.metric("treadle_tokens_total", '"cached"') > 0
        assert server.metric("treadle_tokens_total", '"drafted"') > 0
        assert server.metric("treadle_preemptions_total") > 0
