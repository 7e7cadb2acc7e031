"""Write the examples' data sets. They are made from the patterns below, with a fixed seed."""

import calendar
import csv
import json
import random
from pathlib import Path

DATA = Path(__file__).parent / "data"
Row = dict[str, str]

COMPLAINTS = {
    "billing": ["I was charged twice for {}", "The invoice for {} is wrong", "I want a refund for {}",
                "Why did the price of {} go up?", "My card was declined when I paid for {}"],
    "shipping": ["{} has not arrived yet", "Where is the parcel with {}?", "{} went to the wrong address",
                 "The courier lost {}", "Can you deliver {} on Saturday?"],
    "repairs": ["{} stopped working", "{} makes a loud noise", "{} will not turn on",
                "There is a crack in {}", "{} gets very hot"],
}  # fmt: skip
PRODUCTS = ["kettle", "lamp", "printer", "heater", "blender", "radio", "monitor", "drill", "toaster", "fan"]
DISHES = ["pizzas", "salads", "coffees", "bagels", "tacos", "waffles", "smoothies", "burgers"]
SIZES = ["small", "medium", "large"]
NUMBERS = ["two", "three", "four", "five", "six", "seven", "eight", "nine"]


def date(draw: random.Random) -> Row:
    year, month, day = draw.randint(1990, 2030), draw.randint(1, 12), draw.randint(1, 28)
    name = calendar.month_name[month]
    written = draw.choice([f"{day} {name} {year}", f"{name} {day}, {year}", f"{day} {name[:3]} {year}"])
    return {"written": written, "iso": f"{year}-{month:02}-{day:02}"}


def ticket(draw: random.Random) -> Row:
    team = draw.choice(list(COMPLAINTS))
    text = draw.choice(COMPLAINTS[team]).format(f"{draw.choice(['my', 'the'])} {draw.choice(PRODUCTS)}")
    return {"message": text[0].upper() + text[1:], "team": team}


def order(draw: random.Random) -> Row:
    count, size, dish = draw.randrange(len(NUMBERS)), draw.choice(SIZES), draw.choice(DISHES)
    wish = draw.choice(["I would like {}.", "{}, please.", "Could we get {}?", "Send over {}."])
    text = wish.format(f"{NUMBERS[count]} {size} {dish}")
    parsed = {"item": dish, "size": size, "count": count + 2}
    return {"prompt": text[0].upper() + text[1:] + "\n", "completion": json.dumps(parsed)}


def word_problem(draw: random.Random) -> Row:
    had, bought = draw.randint(2, 9), draw.randint(1, 9)
    lost, things = draw.randint(1, had), draw.choice(DISHES)
    question = f"Sam has {had} {things}. He buys {bought} more and loses {lost}. How many {things} are left?"
    return {"question": question, "answer": f"The answer is {had + bought - lost}."}


def main() -> None:
    draw = random.Random(0)
    taken: list[Row] = []
    for name, make, count in [
        ("dates.csv", date, 240),
        ("tickets.csv", ticket, 240),
        ("orders.jsonl", order, 240),
        ("sums.jsonl", word_problem, 120),
        ("sums-test.jsonl", word_problem, 40),
    ]:
        rows: list[Row] = []
        while len(rows) < count:
            if (row := make(draw)) not in taken:
                rows.append(row)
                taken.append(row)
        with (DATA / name).open("w", newline="") as file:
            if name.endswith(".csv"):
                writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
                writer.writeheader()
                writer.writerows(rows)
            else:
                file.writelines(json.dumps(row) + "\n" for row in rows)


if __name__ == "__main__":
    main()
