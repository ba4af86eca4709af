from agentnb.verifiers.repo.excerpts import BUDGET, Reader
from tests.repositories import policy_for


def shown(files, failure):
    return {excerpt.path: excerpt for excerpt in Reader(policy_for(files)).excerpts(failure, {})}


def test_imports_lead_from_a_test_through_a_package_to_the_code():
    files = {
        "tests/test_a.py": "from shop import total\n",
        "src/shop/__init__.py": "from .cart import total\n",
        "src/shop/cart.py": "def total(): ...\n",
        "src/shop/unrelated.py": "x = 1\n",
    }
    assert shown(files, "tests/test_a.py:1: in test_total").keys() == files.keys() - {"src/shop/unrelated.py"}


def test_a_long_file_is_shown_around_the_line_that_failed():
    text = "".join(f"line_{n} = 0\n" for n in range(1, 5000))
    excerpt = shown({"big.py": text}, 'File "big.py", line 3000, in <module>')["big.py"]
    assert "line_3000 " in excerpt.text
    assert "line_2000 " not in excerpt.text
    assert not excerpt.whole


def test_many_files_stay_within_the_budget():
    files = {f"m{n}.py": "x = 1\n" * 900 for n in range(50)}
    assert 0 < sum(len(e.text) for e in shown(files, " ".join(files)).values()) <= BUDGET


def test_with_no_path_to_follow_rare_words_choose():
    files = {f"m{n}.tf": "resource ordinary" for n in range(20)} | {"z.tf": "resource audit_logs"}
    assert next(iter(shown(files, "resource audit_logs is public"))) == "z.tf"


def test_files_that_tend_to_hold_secrets_are_never_shown():
    private = (".env", "prod.env", "prod.tfvars", "terraform.tfstate", "a/server.key", "credentials.json")
    files = dict.fromkeys((*private, "main.tf"), "password")
    assert list(shown(files, f"password {' '.join(private)}")) == ["main.tf"]


def test_a_path_may_touch_the_words_of_a_task():
    files = {f"m{n}.py": "x = 1\n" for n in range(20)}
    assert list(shown(files, "请修复m7.py里的错误")) == ["m7.py"]
