"""The few texts that the files in these tests hold."""

A, B, C, D, E, F = TEXTS = (
    "My card was debited two times",
    "The box came a week too late",
    "The app keeps signing me out",
    "The bill is wrong and nothing came",
    "Is the shop open on Sundays",
    "The driver went to another street",
)
SINGLE = {A: "billing", B: "delivery", C: "login", F: "delivery"}
SEVERAL = {A: ("billing",), B: ("delivery",), C: ("login",), D: ("billing", "delivery")}
CLASSES = ["billing", "delivery", "login"]


def labels_of(dataset):
    labels = {example.text: example.label for example in dataset.examples}
    assert len(labels) == len(dataset.examples)
    return labels


def warns(dataset, words):
    return any(words in warning for warning in dataset.warnings)


_TICKETS = """I was charged twice for one order.
The parcel has not arrived after two weeks.
I cannot sign in with my new password.
The invoice shows the wrong amount.
The courier left the box in the rain.
The reset link has already expired.
Please refund the extra fee on my card.
Tracking has shown no movement since Monday.
My account is locked after three tries.
My receipt lists an item I never bought.
My order went to the wrong street.
The sign-in code never reaches my phone."""
# The rows of the files in inputs/: with one label each, and with a second for every fourth.
ONE = {text: CLASSES[n % 3] for n, text in enumerate(_TICKETS.splitlines())}
MANY = {
    text: tuple(sorted({label, CLASSES[(n + (n % 4 == 0)) % 3]}))
    for n, (text, label) in enumerate(ONE.items())
}
