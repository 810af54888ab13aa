from preflight.processes.remedy import Remedy, RemedySearch, set_variable

A, B, C = (Remedy(name, request={name: True}) for name in "abc")


def outcomes(search):
    return [(remedy.name, worked) for remedy, worked in search.tried]


def test_it_stops_at_the_first_that_works_unless_all_are_wanted():
    assert outcomes(RemedySearch([A, B, C]).run(lambda remedy: remedy != A)) == [("a", False), ("b", True)]
    every = RemedySearch([A, B, C]).run(lambda remedy: remedy != A, try_all=True)
    assert (outcomes(every), every.working) == ([("a", False), ("b", True), ("c", True)], B)


def test_a_second_search_takes_back_the_remedy_that_passed_by_luck():
    search = RemedySearch([A, B]).run(lambda _: True).run(lambda _: True)
    assert (outcomes(search), search.working) == ([("a", False), ("b", True)], B)
    assert search.run(lambda _: True).working is None


def test_only_remedies_that_fit_and_change_something_are_tried(monkeypatch):
    monkeypatch.setenv("SET", "1")
    monkeypatch.delenv("UNSET", raising=False)
    remedies = [
        set_variable("SET", "1"),
        set_variable("UNSET", None),
        set_variable("SET", "2", when="crashed"),
        set_variable("SET", "3", when="hung"),
        set_variable("SET", None),
    ]
    search = RemedySearch(remedies, "it hung").run(lambda _: False)
    assert outcomes(search) == [("SET=3", False), ("SET unset", False)]
