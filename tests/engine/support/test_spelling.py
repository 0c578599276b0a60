"""What is a near miss of a name, and what is another name."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracestore.engine.support.spelling import is_near_miss, misses_tool

ALIKE = """
refnud:refund refnd:refund refundd:refund refumd:refund efund:refund Refund:refund REFUND:refund refunds:refund
getOrder:get_order get-order:get_order getorder:get_order getordr:get_order get_usr:get_user gte_user:get_user
gt_user:get_user run_queries:run_query list_address:list_addresses cancle_reservaton:cancel_reservation
search_web:web_search HTTPGet:http_get di:id order_ids:order_id pya:pay LS:ls erstatung:erstattung цна:цена
"""
DISTINCT = """
delete_user:get_user delete_user:delete_users_cache unlock:lock set_user:get_user look_up:lock_up upload:unload
encrypt:decrypt import_data:export_data search_v1:search_v2 tool1:tool2 tool:tool2 move_x:move_y log_in:log_on a:b
cp:scp ls:ps get_user:get_user_a usd_to_eur:eur_to_usd edit:exit git_log:get_log refund:refund _:-
"""


@pytest.mark.parametrize(("pairs", "is_alike"), [(ALIKE, True), (DISTINCT, False)])
def test_near_misses(pairs, is_alike):
    for one, other in (pair.split(":") for pair in pairs.split()):
        assert is_near_miss(one, other) is is_near_miss(other, one) is misses_tool(one, other) is is_alike, (one, other)


def test_a_tool_may_have_its_servers_name_and_a_rule_a_glob():
    for tool in ("mcp__shop__refund", "shop.refund", "shop/refund", "mcp_shop_refund"):
        assert misses_tool("refund", tool) and misses_tool("refnud", tool) and misses_tool(tool, "refund")
    for written, tool in [("sned_*", "send_mail"), ("*_usr", "delete_user"), ("*delte*", "soft_delete_all")]:
        assert misses_tool(written, tool)
    apart = {
        "delete": "mcp__disk__soft_delete",
        "mcp__github__push": "mcp__gitlab__push",
        "read_*": "Read",
        "*_user": "user_list",
        "send_*": "resend_mail",
        "*": "a",
    }
    assert not [written for written, tool in apart.items() if misses_tool(written, tool)]


@given(st.sampled_from(["refund", "cancel_reservation", "sendCertificate"]), st.data())
def test_any_one_slip_in_a_long_word_is_found(name, data):
    at = data.draw(st.integers(len(name) - 6, len(name) - 2))
    before, letter, following, after = name[:at], name[at], name[at + 1], name[at + 2 :]
    stray = data.draw(st.sampled_from("hjkqwxz"))
    for slip in (following, following + letter, stray + following, stray + letter + following):
        assert is_near_miss(before + slip + after, name)
