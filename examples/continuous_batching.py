"""A serving loop in small: requests come and go, share a prefix, and use one paged q8_0 cache.

Each step packs the new tokens of all running requests into one `append` and one `attention`. The
model is a single layer of random embeddings, so that each request can be checked on its own.
"""

from collections import deque
from dataclasses import dataclass, field

import foveal
import numpy as np
import numpy.typing as npt

HEADS, KV_HEADS, HEAD_DIM, VOCABULARY = 4, 2, 64, 50
PAGES, PAGE_SIZE, MOST_PAGES = 12, 16, 5
MOST_RUNNING, CHUNK = 3, 8
ROW_BYTES = HEAD_DIM // 32 * 34

generator = np.random.default_rng(0)
Q, K, V = (
    generator.standard_normal((VOCABULARY, heads, HEAD_DIM)).astype(np.float16)
    for heads in (HEADS, KV_HEADS, KV_HEADS)
)


@dataclass
class Request:
    tokens: list[int]
    final_length: int
    cached: int = 0
    pages: list[int] = field(default_factory=list)
    outputs: list[npt.NDArray[np.float16]] = field(default_factory=list)


class Engine:
    def __init__(self) -> None:
        shape = (PAGES, KV_HEADS, PAGE_SIZE, ROW_BYTES)
        self.k, self.v = (
            foveal.Quantized(foveal.Tensor.empty(shape, np.uint8), "q8_0") for _ in "kv"
        )
        self.users = [0] * PAGES

    def new_page(self) -> int:
        page = self.users.index(0)
        self.users[page] = 1
        return page

    def share(self, prefix: Request, request: Request) -> None:
        request.pages, request.cached = list(prefix.pages), prefix.cached
        for page in request.pages:
            self.users[page] += 1

    def release(self, request: Request) -> None:
        for page in request.pages:
            self.users[page] -= 1

    def make_room(self, request: Request, length: int) -> list[list[int]]:
        """Returns the page to copy, if the request is about to write into a shared one."""
        moves = []
        if request.cached % PAGE_SIZE and self.users[shared := request.pages[-1]] > 1:
            self.users[shared] -= 1
            request.pages[-1] = self.new_page()
            moves.append([shared, 0, request.pages[-1], 0])
        while len(request.pages) * PAGE_SIZE < length:
            request.pages.append(self.new_page())
        return moves

    def step(self, running: list[Request]) -> None:
        """A prompt goes in chunks, beside the single tokens of the requests that are decoding."""
        chunks = [request.tokens[request.cached :][:CHUNK] for request in running]
        table, moves = np.full((len(running), MOST_PAGES), -1), []
        for row, request, chunk in zip(table, running, chunks, strict=True):
            moves += self.make_room(request, request.cached + len(chunk))
            request.cached += len(chunk)
            row[: len(request.pages)] = request.pages
        if moves:
            foveal.copy_rows(self.k, self.v, moves, rows=PAGE_SIZE)

        tokens, starts = np.concatenate(chunks), np.cumsum([0, *map(len, chunks)])
        lengths, slots = [request.cached for request in running], foveal.Paged(table)
        foveal.append(
            K[tokens], V[tokens], self.k, self.v, q_starts=starts, kv_lengths=lengths, slots=slots
        )
        out = foveal.attention(
            Q[tokens], self.k, self.v, causal=True, q_starts=starts, kv_lengths=lengths, slots=slots
        )
        for request, last in zip(running, out[starts[1:] - 1], strict=True):
            if request.cached == len(request.tokens) < request.final_length:
                request.outputs.append(last)
                request.tokens.append(int(last[0, :VOCABULARY].argmax()))


def error_of(request: Request) -> float:
    """Beside attention over the request's whole text in float16."""
    q, k, v = (table[request.tokens[:-1]].swapaxes(0, 1)[None] for table in (Q, K, V))
    expected = foveal.attention(q, k, v, causal=True, device="cpu")[0].swapaxes(0, 1)
    expected = expected[-len(request.outputs) :].astype(np.float32)
    return float(np.linalg.norm(request.outputs - expected) / np.linalg.norm(expected))


def main() -> None:
    engine = Engine()
    prefix = Request(generator.integers(VOCABULARY, size=21).tolist(), 21)
    while prefix.cached < len(prefix.tokens):
        engine.step([prefix])

    requests = []
    for prompt, answer in generator.integers(1, 20, (6, 2)):
        tokens = prefix.tokens + generator.integers(VOCABULARY, size=prompt).tolist()
        requests.append(Request(tokens, len(tokens) + answer))
    waiting = deque(requests)
    running: list[Request] = []
    while waiting or running:
        while waiting and len(running) < MOST_RUNNING:
            running.append(waiting.popleft())
            engine.share(prefix, running[-1])
        engine.step(running)
        for request in running:
            if len(request.tokens) == request.final_length:
                engine.release(request)
        running = [request for request in running if len(request.tokens) < request.final_length]

    worst = max(map(error_of, requests))
    if not worst < 0.02:
        raise SystemExit(f"a request is off by {worst:.1%}")
    print(f"{len(requests)} requests agree with attention over their whole text")


if __name__ == "__main__":
    main()
