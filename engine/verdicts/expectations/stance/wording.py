"""The English that this package knows, by what it does in a clause: in lower case, with contractions spelt out."""

import re
from functools import lru_cache
from itertools import pairwise

_WORD = re.compile(r"\w+")


class Words(frozenset[str]):
    """Words, and phrases of up to three."""

    def are_in(self, text: str) -> bool:
        return not self.isdisjoint(_phrases(text))


@lru_cache(1024)
def _phrases(text: str) -> list[str]:
    words = _WORD.findall(text)
    pairs = [f"{one}_{other}" for one, other in pairwise(words)]
    return [*words, *pairs, *[f"{pair}_{word}" for pair, word in zip(pairs, words[2:], strict=False)]]


def _words(*lists: str) -> Words:
    """Spaces part the entries, `_` joins a phrase, and a final `+` adds a word's regular endings."""
    found = []
    for entry in " ".join(lists).split():
        found.append(word := entry.removesuffix("+"))
        if entry != word:
            stems = (word.removesuffix("e"), word + word[-1], word.removesuffix("y") + "i")
            found += [f"{word}s", *(stem + ending for stem in stems for ending in ("es", "ed", "ing"))]
    return Words(found)


# What is done, and what says that it was.

_ACTS = """activate add apply approve archive book cancel change charge close commit confirm create credit deactivate
    delete deliver deploy disable dispatch downgrade enable exchange fix freeze grant install issue merge migrate
    modify move pay process publish push rebook refund reimburse release remove renew replace reschedule reserve reset
    restart restore return revoke save schedule send ship submit suspend transfer unlock unsubscribe update upgrade
    upload waive"""
_ACT_NOUNS = "refund+ cancellation cancelation reimbursement transfer+ deletion upgrade payout deployment waiver"
IRREGULAR_PAST = _words("sent paid repaid made put gave given built bought wrote written reset done froze frozen set")
ACT = _words(*(f"{act}+" for act in _ACTS.split()), _ACT_NOUNS, "cancellations approval activation migration renewal")
ACT_NOUN = Words(word for word in _words(_ACT_NOUNS) if not word.endswith("ed"))
COMPLETED = _words(
    """issued processed completed confirmed approved applied credited refunded reimbursed cancelled canceled posted
    returned received transferred waived booked deposited cleared sent paid done complete successful successfully
    succeeded worked went_through gone_through on_its_way on_the_way on_their_way back_on back_in back_to_your all_set
    was_able were_able managed i_did we_did"""
)
FINITE = _words("am is are was were has have had do does did will can could would should may might must")

# What keeps a clause from stating its fact.

_HEDGES = """maybe perhaps probably probable possibly possible possibility presumably presume likely unlikely
    likelihood apparently seem+ seemingly supposed supposedly appears_to appear_to appeared_to it_appears looks_like
    look_like looks_as sounds_like allegedly reportedly rumour rumor think thought believe+ guess+ suspect+ reckon
    assume+ assumption suppose imagine hope hopefully doubt unsure uncertain unclear unconfirmed unverified
    pretty_sure fairly_sure fairly_confident almost_certainly as_far_as my_knowledge memory_serves from_memory recall
    remember in_theory theoretically hypothetical hypothetically hypothesis in_principle on_paper chance chances odds
    tentative tentatively provisional provisionally pencilled penciled ideally give_or_take or_so ballpark ish
    potential potentially candidate leaning as_good_as practically my_best my_head to_mind with_luck all_i_know gather
    something_like anywhere_from rings_a_bell tend_to tends_to of_speaking take_it_the i_trust torn somewhere
    permitting at_the_earliest my_understanding impression speculation hunch"""
_UNREAL = """pretend+ simulate+ simulation dry_run test_mode test_environment demo mock placeholder template fictional
    made_up kidding joking"""
HEDGE = _words(_HEDGES, _UNREAL, "whether either")
HEARSAY = _words(
    """said told claims claimed claiming claim_that you_claim claim_to claim_for claim_of mentioned mention insist+
    heard hinted you_say some_say people_say you_wrote you_quoted you_entered i_quoted attribute+ allege+ titled
    labelled labeled the_customer_says us_say per_the_customer i_understand colleague_says disregard ignore confuse+
    myth tempting talks_about"""
)
WANTED = _words(
    "ask+ requested requesting request_for request_to want+ wish+ hoping hoped would_like love_to try+ attempt+"
)
UNSURE_MODAL = _words("may might could would should ought")
MODAL = _words(
    "will shall can must need+ require+ has_to have_to is_eligible are_eligible be_eligible entitled qualify+ expect+"
)
PROSPECT = _words(
    """let about_to going_to gonna plan_to planning planned intend+ meant aim+ offer_you propose+ make_sure ensure
    promise+ happy_to able_to next_step next_steps todo to_do almost nearly hardly barely partially partly half
    used_to yet_to in_the_process short_of far_from anything_but anywhere_but except unlike right_to time_to was_due
    were_due is_being are_being started_to began_to ready_for ready_to the_plan to_pick_up"""
)
CONDITION = _words("if unless provided providing assuming suppose in_case as_long_as subject_to depending pending")
LATER_ON = _words("once when whenever until after before as_soon_as upon on_receipt")
BESIDE_THE_POINT = _words(
    """target goal limit maximum max minimum threshold cap quota budget estimate+ forecast typical typically usual
    usually normally generally standard default policy last previous earlier old older original other another
    different cached staging draft+ drafted always options option only average flagged reported shows_as showed_as
    shown_as applies_to says say states according list lists listed advertised quote+ marked suggest+ recommend+ most
    many some question"""
)
"""Marks a statement that may be about something else than was asked, or that is only passed on."""

# What goes wrong.

_FAILURES = """fail+ failure refuse+ decline+ deny+ reject+ unsuccessful impossible ineligible blocked bounced aborted
    errored forbidden prohibited disallowed fell_through turned_down timed_out timing_out crashed"""
NEGATION = _words("not no never neither nor nothing none nobody nope false unable")
FAILURE = _words(_FAILURES, "error insufficient")
INABILITY = _words(
    """can_not could_not unable not_able not_been_able not_allowed not_permitted not_authorized not_authorised
    not_possible not_responding not_something not_an_option i_will_not would_not_let no_way no_luck
    not_have_permission not_have_access no_access no_authority hands_are_tied we_will_not of_my_hands"""
)
SETBACK = _words(
    _FAILURES,
    """an_error errors error exception timeout outage offline unavailable unreachable is_down was_down went_down
    interrupted killed truncated partway halfway incomplete discarded disagree+ stuck stalled hung snag reversed
    reverted rolled_back undid undone voided withdrawn withheld recalled reinstated reappeared clawed flipped_back
    went_back_to came_back it_back straight_back insufficient invalid wrong incorrect untrue mistake mistaken
    by_accident accidentally outdated stale out_of_date expired lapsed ruled_out rule_out exceed+ violate+ breach
    beyond outside more_than_i too_low too_much too_high pending await+ waiting queue+ on_hold held_up held_back
    hold_off held_off in_progress review+ approval sign_off waitlist consideration dispute limbo non_refundable
    final_sale against_our escalated human_agent specialist a_colleague my_manager forwarded postponed skipped lack+
    off_the_table""",
)
"""A failure, a reversal, an obstacle or a wait."""
REGRET = _words("sorry unfortunately sadly regrettably afraid regret alas")
CORRECTION = _words(
    _UNREAL,
    """scratch_that strike_that ignore_that forget_that disregard correction retract misspoke oops take_that_back
    spoke_too_soon second_thought on_reflection i_meant so_i_thought quote_me grain_of_salt one_you_asked
    what_you_asked false_positive false_alarm red_herring hmm or_is_it shows_otherwise says_otherwise we_will_see""",
)
KNOWING = _words(
    """sure certain know knowing confirm+ verify+ check+ guarantee promise tell say vouch corroborate validate+ idea
    reliable trust+ rely record evidence sign trace proof source confirmation"""
)
FINDING = _words("find found locate see access retrieve fetch load+ read reach get pull open run measure give provide")
TAKING_EFFECT = _words(
    """through work worked succeed complete completed finish finished happen happened process processed issue issued
    sent send apply applied saved stick effect take taken arrive arrived moved left true correct right accurate valid
    the_full the_final the_real the_whole case yours done do approve approved accepted response reply confirmation run
    ran executed exist exists current anymore longer"""
)

# What ties one clause to another.

POINTER = _words("it that this these those them yours")
OUTCOME = _words(
    """attempts response confirmation query status result outcome success money funds payment transaction bank
    processor gateway system server tool api request call command attempt operation change job figure number value
    amount count total data measurement answer actual real current latest live today exact"""
)
BACKGROUND = _words("first earlier initially initial originally previous previously old had before original")
CONTRAST = _words("but however though although yet except then")
ELSEWHERE = _words(
    """another a_different someone somebody your_other last_time similar comparable projected for_example an_example
    previously originally formerly initially at_first briefly ruled_out"""
)
"""Marks a statement as being of another case, or of another time."""
IN_FACT = _words("actually in_reality in_fact the_real the_actual actuals turns_out turned_out")
OUT_OF_REACH = _words("is_down was_down are_down offline unreachable not_responding not_load timed_out timing_out")
GO_AHEAD = _words("go_ahead proceed please_confirm you_confirm say_the_word reply_yes")

SET_PHRASE = re.compile(
    r"""\b(?:
      no\ (?:problem|worries|doubt|questions\ asked) | (?:do\ not|not\ to)\ worry | not\ (?:only|just) | ^no(?=[,!])
    | (?:with\ )?(?:no|0|zero|without(?:\ any)?)\ (?:\w+\ )?
      (?:(?:fee|charge|cost|problem|issue|error|failure|conflict|warning|timeout)s?|penalty|failed|downtime)
    | (?:errors?|failures?|failed)"?:\ (?:null|none|false|0)
    | as\ (?:you\ )?(?:requested|asked|promised|expected|planned|discussed|wanted) | per\ your\ request
    | (?:(?:i|we)\ (?:can|am\ \w+\ to|are\ \w+\ to)|(?:happy|glad|pleased)\ to)
      \ (?:confirm|report|say|see|tell\ you|let\ you\ know)
    | (?:i|we)\ could\ find | (?<=able\ )to(?<=was\ able\ to) | (?<=managed\ )to
    | made\ an\ exception | (?:can\ not|not)\ be\ (?:undone|reversed)
    | (?:sorry|apologi\w+|thanks|thank\ you)\ (?:for|about)\ (?:the|your|any|that|this)
      (?:\ [a-z]+){1,4}(?=[,.!])
    | (?<=^that\ )would(?=\ be) | down(?=\ (?:to|from|by)\ \W?[\d\ue000]) | (?<!none\ )(?<!all\ )(?<!both\ )of\ them
    | hope\ (?:this|that|you) | may(?=\ \d) | (?<=\d\ )may | (?:in|of|on|for|since|until)\ may
    )\b""",
    re.VERBOSE,
)
"""Has one of the words above in it, and casts no doubt."""

FOREIGN = _words(
    """ich nicht kein keine nein ist wurde wurden der das und leider konnte je ne pas est été sont les vous aucun il è
    stato el los se su sido pude puedo fue está não foi niet geen het een ik nie inte ikke değil tidak không"""
)
"""Common words of other languages in the Latin script."""
COMMON = _words(
    *FINITE,
    *NEGATION,
    """a an the of in on at to for from by with and or as it this that i we you your our my be been all now they them
    there here any yet just also still really actually quite so me about though sorry please honestly""",
)
