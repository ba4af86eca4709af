"""One small goal, and what a scripted planner and its steps reply."""

from tests.scripted import Reply

SETUP = (
    "import pandas as pd\n"
    "orders = pd.DataFrame({'shop': list('aabbc'), 'year': [2020, 2021, 2020, 2021, 2021], "
    "'amount': [1, 2, -3, 4, 5]})"
)
GOAL = "Find out which shop in `orders` does best."

SALES = (
    "Keep the rows of `orders` with an amount above zero, as `sales`.\n---\n"
    "assert len(sales) == (orders.amount > 0).sum()\nassert sales.amount.min() > 0"
)
TOTALS = (
    "Total the amount per shop in `sales`, as a Series `totals`.\n---\n"
    "assert totals.sum() == sales.amount.sum()\nassert set(totals.index) == set(sales.shop)"
)
BEST = "Which shop has the highest of `totals`?"

SALES_CODE = "sales = orders[orders.amount > 0]"
TOTALS_CODE = "totals = sales.groupby('shop').amount.sum()"
BEST_CODE = "totals.idxmax()"
WRITE_UP = "Shop **c** does best (step 3), with 5 of 12 (step 2)."


def steps(*bodies, **numbered):
    """A planner's reply. `_2=...` is a block for step 2."""
    blocks = [*((f" {key[1:]}", body) for key, body in numbered.items()), *(("", body) for body in bodies)]
    return Reply("\n\n".join(f"```step{number}\n{body}\n```" for number, body in blocks))


def whole_plan():
    """Every reply but those of the steps' reviews, in order."""
    return steps(SALES, TOTALS, BEST), SALES_CODE, TOTALS_CODE, BEST_CODE, Reply(WRITE_UP)
