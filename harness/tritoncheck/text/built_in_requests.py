"""The requests that every text model gets. No reply has to be right: the candidate must do whatever production does."""

import random
from collections.abc import Iterator
from typing import Any

from tritoncheck.judges.questions import counting
from tritoncheck.judges.text_requests import TextRequest

TOKENS, FEW_TOKENS = 24, 12
LONG_PROMPT_TOKENS = (1000, 2000, 4000, 8000, 16000, 32000)
KINDS_TO_PENALISE = ("built-in prose", "built-in chat")

# Each breaks off in a sentence and refers back to its start, so that the next tokens depend on all of it.
_PROSE = (
    "The ferry to Skarvik leaves twice a day in summer and once in winter. Ingrid had missed the morning boat, so she "
    "left her bicycle at the harbour office and walked up to the bakery. When she came back four hours later, the",
    "To make the soup, soften two onions in butter, add a pound of carrots and a litre of stock, and simmer for half "
    "an hour. Blend it until it is smooth. If it is too thick, add more stock, and if it is too thin, you can",
    "A bridge has to carry its own weight as well as its traffic. An arch pushes that load outwards into the banks, "
    "while a suspension bridge hangs it from cables. This is why an arch needs firm rock, whereas a",
    "Dear Mr Okafor,\n\nThank you for your letter of 3 March about the leaking roof. We sent a builder last week, who "
    "found that two tiles had slipped and that the gutter was blocked. We are sorry to say that",
    'def median(values):\n    """Returns the middle value, or the mean of the two middle values."""\n'
    "    if not values:\n        raise ValueError('no values')\n    ordered = sorted(values)\n    middle =",
    "The committee met on Tuesday. Alice proposed a new playground, Ben a library, and Carmen a cycle path along the "
    "river. After a long debate they chose Ben's idea, mainly because the",
    "Bees tell each other where flowers are by dancing. The angle of the dance gives the direction, measured from the "
    "sun, and its length gives the distance. On a cloudy day, when the sun cannot be seen, they",
    "A shop sells pencils at 3 pence each and notebooks at 40 pence each. Maya buys five pencils and two notebooks, "
    "and pays with a pound. To work out her change, we first",
    "SELECT customers.name, COUNT(orders.id) AS order_count\nFROM customers\nJOIN orders ON orders.customer_id = "
    "customers.id\nWHERE orders.placed_at >= '2020-01-01' AND orders.status <> 'cancelled'\nGROUP",
    "The printing press did not make books cheap at once. Paper was costly, few people could read, and many early "
    "printers went bankrupt. It was only a century later, when pamphlets and almanacs had found a market, that",
    "Review: I bought this tent for a week in the hills. It went up in five minutes and kept out two days of rain, but "
    "the zip broke on the third night and the pegs bend in hard ground. On the whole I would",
    "Le train pour Lyon avait deux heures de retard. Claire a donc posé sa valise près de la fenêtre, a commandé un "
    "café et a ouvert le livre que son frère lui avait offert. Quand elle a",
    "If the printer shows an orange light, first check that the tray holds paper and that the lid is shut. If the "
    "light blinks instead, a sheet is stuck inside. In that case, switch the printer off and",
    "When prices rise faster than wages, people can buy less with what they earn. A central bank usually answers by "
    "raising interest rates, which makes borrowing dearer. The trouble with doing so too quickly is that",
    "Tom: Have you seen my keys?\nPriya: They were on the kitchen table this morning.\nTom: I looked there, and in my "
    "coat.\nPriya: Did you drive to the shop after lunch?\nTom: Yes, I did.\nPriya: Then they are",
    "The old lighthouse keeper kept three notebooks: a red one for the weather, a green one for passing ships, and a "
    "black one that nobody was allowed to read. On the night of the storm he took down the",
)
_QUESTIONS = (
    "Why does bread go stale?",
    "Write two sentences that thank a colleague for covering my shift.",
    "How is a comet different from an asteroid?",
    "My laptop is slow. What should I check first?",
    "Name three things to pack for a day's walk in the hills.",
    "Write a Python function that counts the vowels in a word.",
    "Explain to a child what a tax is.",
    "Say in other words: the meeting has been put off until further notice.",
)
_PEOPLE = (
    *(("Ingrid", "Oslo"), ("Kwame", "Accra"), ("Lucia", "Madrid")),
    *(("Hiro", "Osaka"), ("Priya", "Delhi"), ("Oliver", "Dublin")),
)
_PERSON = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": [city for _, city in _PEOPLE]}},
    "required": ["city"],
    "additionalProperties": False,
}
_WEATHER = {"name": "get_weather", "description": "Gives the weather in a city now.", "parameters": _PERSON}
_AS_JSON = {"response_format": {"type": "json_schema", "json_schema": {"name": "place", "schema": _PERSON}}}
# Each of these words is one token in any common tokenizer.
_WHO, _DID = ("man", "woman", "boy", "girl", "dog", "king"), ("saw", "found", "left", "took", "made", "lost")
_WHAT, _WHERE = ("book", "key", "box", "map", "ball", "ring"), ("house", "park", "city", "school", "garden", "car")
_TOKENS_IN_A_SENTENCE, _TOKENS_AROUND_THEM = 9, 150


def short_requests() -> Iterator[TextRequest]:
    """JSON comes last, since guided decoding is what an engine is likeliest to lack."""
    yield from _of_a_kind("prose", [{"prompt": text} for text in _PROSE])
    yield from _of_a_kind("stop", [{"prompt": text, "stop": [",", ".", "a", "e"]} for text in _PROSE[:3]])
    seeded = {"seed": 7, "temperature": 1.2, "max_tokens": FEW_TOKENS}
    yield from _of_a_kind("seeds", [{"prompt": text, **seeded} for text in (_PROSE[0], _PROSE[-1], *_PROSE[9:11])])
    yield from _of_a_kind("chat", [_chat(user=text) for text in _QUESTIONS])
    streamed = {"stream": True, "stream_options": {"include_usage": True}}
    yield from _of_a_kind("streamed chat", [_chat(user=text) | streamed for text in _QUESTIONS[:4]])
    yield from _of_a_kind("system messages", [_with_a_system_message(*person) for person in _PEOPLE])
    yield from _of_a_kind("chat history", [_with_history(*person) for person in _PEOPLE])
    tools = {"tools": [{"type": "function", "function": _WEATHER}], "max_tokens": 2 * TOKENS}
    about_weather = [_chat(user=f"What is the weather in {city} now?") | tools for _, city in _PEOPLE]
    yield from _of_a_kind("tools", about_weather[:3])
    yield from _of_a_kind("streamed tools", [body | {"stream": True} for body in about_weather[3:]])
    where = [f"{name} lives in {city}. Give the city as JSON, with the one key city." for name, city in _PEOPLE[:3]]
    yield from _of_a_kind("JSON", [{"prompt": f"{text}\n", **_AS_JSON} for text in where])
    yield from _of_a_kind("JSON in chat", [_chat(user=text) | _AS_JSON for text in where])


def embedding_requests() -> list[TextRequest]:
    bodies = enumerate(({"input": text} for text in _PROSE), start=1)
    return [TextRequest(body, f"built-in text {number}", "built-in embeddings", True) for number, body in bodies]


def long_requests(tokens: int) -> list[TextRequest]:
    """They share one document of nearly that length, so that a prefix cache prefills it only once."""
    chooser, kind = random.Random(tokens), f"built-in prompts of {tokens:,} tokens"
    sentences = (
        "The {} {} the {} in the {}.".format(*map(chooser.choice, (_WHO, _DID, _WHAT, _WHERE)))
        for _ in range((tokens - _TOKENS_AROUND_THEM) // _TOKENS_IN_A_SENTENCE)
    )
    facts = {"The code word is": " lantern", "The name of the ship is": " Albatross"}
    opening = " ".join(f"{start}{word}, and you must remember it until the very end." for start, word in facts.items())
    document = f"{opening}\n\n{' '.join(sentences)}\n\n"
    endings = [*facts.items(), (counting(0).prompt, " 412,")]
    return [
        TextRequest({"prompt": document + ending, "max_tokens": FEW_TOKENS}, f"{kind}, {number}", kind, True, answer)
        for number, (ending, answer) in enumerate(endings, start=1)
    ]


def _of_a_kind(kind: str, bodies: list[dict[str, Any]]) -> Iterator[TextRequest]:
    for number, body in enumerate(bodies, start=1):
        yield TextRequest({"max_tokens": TOKENS, **body}, f"built-in {kind}, {number}", f"built-in {kind}", True)


def _chat(**contents: str) -> dict[str, Any]:
    return {"messages": [{"role": role, "content": content} for role, content in contents.items()]}


def _with_a_system_message(name: str, city: str) -> dict[str, Any]:
    system = f"You are {name}, a guide in {city}. Begin every reply with these words: {name} of {city} here."
    return _chat(system=system, user="Who are you, and what do you do?")


def _with_history(name: str, city: str) -> dict[str, Any]:
    earlier = _chat(user=f"My friend {name} lives in {city}.", assistant=f"{name} lives in {city}. I have noted that.")
    return {"messages": [*earlier["messages"], *_chat(user="Say again who lives where.")["messages"]]}
