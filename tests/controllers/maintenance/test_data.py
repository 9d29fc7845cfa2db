"""The annotation, in both of its forms."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconcilekit.controllers.maintenance import Data, ProfileData, State
from tests.controllers.maintenance.world import MONDAY, NEVER

TODAY = (
    '{"Profiles":{"os":{"Transition":"2026-01-05T09:30:00.123456789+02:00","Current":"in-maintenance",'
    '"Previous":"operational"}},"Notifications":{"chat":"0001-01-01T00:00:00Z"}}'
)


def test_what_was_not_changed_is_written_back_as_the_same_text():
    data = Data.parse(TODAY)
    assert data.profiles["os"].transition == datetime(2026, 1, 5, 7, 30, 0, 123456, UTC)
    assert data.profiles["os"].current is State.IN_MAINTENANCE
    assert data.notifications == {"chat": NEVER}
    assert data.dump() == TODAY
    data.profiles["os"].transition += timedelta(seconds=1)
    assert '"2026-01-05T07:30:01.123456Z"' in data.dump()


@pytest.mark.parametrize("text", ["", "{}", "null", '{"profiles":{"os":null},"NOTIFICATIONS":null}'])
def test_nothing_is_written_as_two_empty_maps(text):
    assert Data.parse(text).dump() == '{"Profiles":{},"Notifications":{}}'


def test_keys_are_sorted():
    assert list(json.loads(Data({}, {"b": MONDAY, "a": NEVER}).dump())["Notifications"]) == ["a", "b"]


def test_the_old_form_is_read_and_written_in_the_new():
    time = "2022-03-04T05:06:07.000000001Z"
    old = {
        "LastTransition": time,
        "LastNotificationTimes": {"chat": time},
        "ProfileStates": {"a": "in-maintenance", "b": "maintenance-required"},
        "PreviousStates": {"a": "operational"},
    }
    assert json.loads(Data.parse(json.dumps(old)).dump()) == {
        "Profiles": {
            "a": {"Transition": time, "Current": "in-maintenance", "Previous": "operational"},
            "b": {"Transition": time, "Current": "maintenance-required", "Previous": "maintenance-required"},
        },
        "Notifications": {"chat": time},
    }


@pytest.mark.parametrize(
    "text",
    [
        "{", "[]", '{"Other":null}', '{"Profiles":{"a":{"Other":1}}}', '{"Profiles":{"a":{"Current":1}}}',
        '{"Notifications":{"a":"2026-01-05"}}', '{"Notifications":{"a":"2026-13-05T00:00:00Z"}}',
        '{"Profiles":{},"ProfileStates":{}}', pytest.param("[" * 10**5, id="deep"),
    ],
)  # fmt: skip
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match=r"\w"):
        Data.parse(text)


TIMES, STATES = st.datetimes(timezones=st.just(UTC)), st.sampled_from(State)
ENTRIES = st.builds(ProfileData, transition=TIMES, current=STATES, previous=STATES)


@given(
    st.builds(
        Data, st.dictionaries(st.text(), ENTRIES, max_size=2), st.dictionaries(st.text(), TIMES, max_size=2)
    )
)
def test_data_survives_a_round_trip(data):
    assert Data.parse(data.dump()) == data
