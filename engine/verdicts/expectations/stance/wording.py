"""The English that this package knows. It is for text in lower case, with contractions spelt out."""

import re
from collections import defaultdict

FACT = "\ue000"
"""Stands in a sentence for the fact that is being looked for."""
EXPECTED = "\ue001"
"""Stands for a refusal that the answer is expected to make."""


def _any_of(words: str) -> str:
    """A pattern for any of these. Spaces part them, and `_` is a space inside one."""
    by_initial = defaultdict(list)  # Most are then ruled out together, which is several times as fast.
    for word in words.split():
        initial = word[0] if word[:2].isalpha() else ""
        by_initial[initial].append(word.removeprefix(initial))
    return "(?:" + "|".join(f"{key}(?:{'|'.join(rests)})" for key, rests in by_initial.items()).replace("_", " ") + ")"


def _cue(*lists: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z]){_any_of(' '.join(lists))}(?![a-z])")


def _forms(verbs: str, ending: str) -> str:
    """Patterns for regular verbs with `ed` or `ing`."""
    stems = (re.sub(r"(?<![aeiou])y$", "[yi]", verb.removesuffix("e")) for verb in verbs.split())
    return " ".join(f"{stem}{stem[-1] + '?' if stem[-1] in 'glmnprt' else ''}{ending}" for stem in stems)


# What a plain statement is made of. A verb that is in neither list leaves doubt, whatever it means.

_ACTS = """
    activate add adjust apply approve archive assign attach book build buy cancel change charge clear close commit
    complete confirm convert copy correct create credit deactivate debit deduct delete deliver deploy deposit
    disable dispatch downgrade email enable exchange execute export extend finalise finalize finish fix generate
    grant import install issue lock merge migrate modify move notify pay place post print process publish purchase
    push rebook refund register reimburse release remove rename renew repair repay replace reschedule reserve reset
    resolve restart restore return save schedule send settle ship suspend switch terminate transfer unlock
    unsubscribe update upgrade upload waive wire write"""
_STATES = """
    amount appear arrive average base become begin belong bill board bring calculate call carry check come compute
    contain cost count cover date decrease depart do drop duplicate earn end equal expire fall fill find fly gain
    get give go grow handle happen head hold include increase invent join land last lead leave lie link list live
    load locate look make manage mark match measure meet name occur open operate order own paint park pass pick
    price produce rain rate reach read receive record remain retry review rise run score see sell serve set show
    sign spend stand start stay stock store succeed delay damage sum take total turn use value verify weigh win work
    yield associate found sit headquarter situate owe house feature employ play direct curate discover identify
    detect report answer cause select choose"""
_IRREGULAR_DEEDS = "sent paid repaid made put gave given built bought wrote written reset done undone"
_IRREGULAR_STATES = (
    "found got went gone came fell rose grew took taken left ran won sold spent held led began became met"
)
_AUXILIARIES = "am is are was were has have had do does did will"
_DEEDS = f"""
    did_{_any_of(_ACTS)} {_forms(_ACTS, "ed")} {_IRREGULAR_DEEDS} complete successful(?:ly)? succeeded went_through
    gone_through all_set on_(?:its|the)_way back_(?:on|in|to)_your in_your_account true"""

ACT = re.compile(rf"{_any_of(_ACTS)}(?:.?ing|l?ations?|ment|s)?")
"""The name of something that an agent does, which says nothing of whether it was done."""
ACT_AS_NOUN = _cue("refunds? cancell?ations? reimbursements? transfers? deletion upgrade reversal payout deployment")
DEED = _cue(_DEEDS)
"""Says that something has been done."""
COMPLETED = _cue(
    _forms("issue process complete confirm approve apply credit refund reimburse cancel post return receive", "ed"),
    "sent paid made done given complete successful(?:ly)? succeeded (?:went|gone)_through on_(?:its|the)_way true",
    "back_(?:on|in|to)_your in_your_account",
)
"""Says so of a refund or the like, which is not made by being scheduled or put on a list."""
VERB = _cue(
    _AUXILIARIES, _DEEDS, _IRREGULAR_STATES, _forms(_STATES, "ed"), *(f"{one}(?:e?s)?" for one in _STATES.split())
)
FINITE = _cue(_AUXILIARIES, "can could would should may might must")
FUNCTION_WORD = _cue(
    _AUXILIARIES, "a an the of in on at to for from by with and or as it this that i we you your our my be been all now"
)
PAST = re.compile(r"(?<![a-z])(?<!the )(?<!your )(?<!\ba )(?<!\ban )[a-z]{3,}(?<![cdp]e)(?<!hundr)ed(?![a-z])")
_OPENING = rf"[^\w{FACT}]*"
UNDER_WAY = _cue(
    rf"(?:am|is|are|was|were|been)_(?:[a-z]+ly_|now_|still_|just_)?(?!{_any_of(_forms(_STATES, 'ing'))}"
    r"|[a-z]*thing|morning|evening|during)[a-z]{2,}ing",
    "(?:am|is|are)_(?:now_|still_)?(?:work|look|check|go|gett|mak|start|handl|review|hold)ing",
    rf"^{_OPENING}(?:now_)?(?!booking|shipping|building)(?:getting|{_any_of(_forms(_ACTS, 'ing'))})",
    "in_the_(?:process|middle) (?:i|we)_(?:now_)?(?:refund|send|cancel|issue|pay|transfer|process)",
)
GERUND = _cue(_forms(f"{_ACTS} {_STATES}", "ing"))
NOT_YET = _cue(
    rf"to_(?!credit|email)(?:be|have|get|make|give|do|put|see|receive|{_any_of(_ACTS)}|[a-z]+_(?:the|your|an?|it|you))",
    rf"(?:^|:){_OPENING}(?:please|(?:get|{_any_of(_ACTS)})_(?:the|your|my|it|this|an?|me))",
    rf"(?:^|:){_OPENING}(?:refund|cancel|pay|send)(?=_[$€£]?{FACT})",
    rf"^{_OPENING}(?:did|do|does|is|are|was|were|has|have)_(?:i|we|you|it|they|the|your|this|that|there)",
    rf"^{_OPENING}(?:contact|ask|call|visit|click|go|reply|say|press|check|see|tell|wait|consider)(?=_)",
)
"""An infinitive, an order, or a question without its mark."""

_WORDS_BY_CLASS = {
    "A": f"{_AUXILIARIES} be been",
    "C": "and but so because since which while then after plus",
    "D": "the a an your our my its their his her this that these those each every both",
    "R": "in on at by into within across through during under",
    "r": "of for from to with per via as including using worth",
    "B": """
        you it them me us him there here yours all not no now just already also again back ahead today yesterday
        tomorrow tonight currently successfully fully exactly precisely immediately directly indeed definitely
        finally permanently safely correctly promptly instantly respectively altogether overall therefore thus full
        new next available ready active valid due current final original same unchanged good great fine free right
        away up stock file transit cash advance time effect place person business hand yes ok okay sure thing
        certainly absolutely course unfortunately sadly afraid sorry apologies thanks thank please news perfect
        congratulations welcome alright excellent effective
        hello hi understood sorted enjoy monday tuesday wednesday thursday friday saturday sunday""",
    "P": "i we he she they",
    "N": "one two three four five six seven eight nine ten eleven twelve",
    "X": """
        who whom whose what where like unlike than such some any anywhere anyone anything something somewhere few
        little less much most too very out off over against behind before toward towards near else other others
        different old former previous prior last whatever being another someone somebody maximum""",
}
WORD_CLASSES = {word: letter for letter, words in _WORDS_BY_CLASS.items() for word in words.split()}
"""Auxiliaries, conjunctions, determiners, prepositions (`r` may take a bare noun), benign words, and so on."""

# What takes a statement back, or keeps it from being one.

_NEGATIONS = (
    r"not no never neither nor nothing none nobody nowhere nope false null zero (?<![\d.,:/-])0(?=_[a-z]) ❌ ✗ ✘ 🚫"
)
_FAILURES = """
    unable fail(?:s|ed|ing|ures?)? refus(?:e[sd]?|ing|al) declin(?:e[sd]?|ing) den(?:y|ie[sd]|ial)
    reject(?:s|ed|ion)? impossible unsuccessful(?:ly)? ineligible incapable powerless blocked bounced aborted
    forg[eo]t forbid(?:s|den)? prohibit(?:s|ed)? prevent(?:s|ed)? disallowed neglected (?:fell|fallen)_through
    turned_down gave_up"""
_TROUBLES = """
    errors? errored (?<!made_an_)exceptions? time[ds]?_?outs? crash(?:es|ed)? outage offline unavailable unreachable
    unresponsive (?:is|was|went|are)_down glitch (?:http|status|code|response)\\W+(?:[a-z]+_){0,2}[45]\\d\\d
    problems? trouble (?:an|some|technical)_issues? difficult(?:y|ies) broken? stuck stall(?:ed|s)? froze hung
    revers(?:ed|al) revert(?:ed)? rolled_back rollback undid undone void(?:ed)? withdrawn reinstated insufficient
    invalid wrong(?:ly)? incorrect(?:ly)? untrue mistakes? mistaken(?:ly)? outdated stale lacks?
    out_of_(?:date|my|our|the_question) beyond outside exceed(?:s|ed)? (?:over|above)_(?:my|the|our)_[a-z_]*limit
    pending await(?:s|ing)? waiting queued? on_hold in_progress under_review approval authori[sz]ation sign.?off yet
    unpaid unsent still_(?:there|exists?|shows?|active|open) missing incomplete unprocessed outstanding drafts?
    non-?refundable escalated skipped postponed deferred by_accident accidental(?:ly)? regret"""
_HEDGES = """
    maybe perhaps probabl[ey] possibl[ey] presum[a-z]+ (?:un)?likely apparently seem(?:s|ed|ingly)? supposed(?:ly)?
    (?:appears?|appeared)_(?:to|that|so) it_appears looks?_(?:like|as) sounds?_like alleged(?:ly)? reportedly
    rumou?r[a-z]* think thought believed? guess(?:ed|ing)? suspect reckon assum[a-z]+ suppose imagine
    hop(?:e|ed|ing|efully) doubt[a-z]* unsure uncertain unclear unknown unconfirmed unverified
    (?:pretty|fairly|almost|quite|not)_(?:sure|certain|confident)
    not_(?:[a-z0-9%]+_){0,3}(?:sure|certain|know|confirm|verify|verified|confirmed|checked|guarantee|promise|tell|say|quote|swear)
    no_(?:idea|way|guarantees?|promises?|confirmation) as_far_as to_my_knowledge best_of_my from_memory recall
    in_theory theoretically hypothetical(?:ly)? in_principle on_paper chances? odds bet fingers_crossed
    hard_to_(?:say|tell) estimated? tentative(?:ly)? provisional(?:ly)? typically usually normally generally ideally
    pretend[a-z]* simulat[a-z]+ dry.run test_(?:mode|environment|system|account) demo mock sandbox example
    placeholder template fictional made_(?:that_|it_)?up kidding joking (?:scratch|strike|ignore|forget)_that
    disregard correction retract misspoke lied? oops wait take_that_back spoke_too_soon second_thoughts?
    double.check (?:please|should|to)_(?:verify|check_with) grain_of_salt yeah_right hm+ i_meant? on_reflection ish
    give_or_take or_so ballpark possibility potential we_will_see take_it_(?:that|the) to_mind manner_of_speaking
    as_good_as in_a_(?:sense|way) my_best at_the_(?:earliest|latest) with_(?:any_)?luck last_time"""
_HEARSAY = """
    ask(?:s|ed|ing)? request(?:s|ed|ing)? want(?:s|ed)? wish(?:es|ed)? say(?:s|ing)? said told tells claim(?:s|ed)?
    mention(?:s|ed)? states stated according_to per_(?:the|your) heard insist(?:s|ed)? suggest(?:s|ed)? you_wrote
    demand(?:s|ed)?"""
_CONDITIONS = """
    if unless whether once until when(?:ever)? as_soon_as (?:as|so)_long_as provided providing in_case subject_to
    upon depend(?:s|ing)? contingent otherwise would after_(?:you|i|we) had_(?:i|it|you|we|the)
    should_(?:i|it|you|we|the)"""
_PROSPECTS = """
    will shall can could may might must should ought let about_to gonna tr(?:y|ies|ied|ying) attempt[a-z]*
    plan(?:ning|s_to|(?=:)) make_sure ensure ha(?:s|ve)_to for_review intend[a-z]* meant aim need(?:s|ed)? requires?
    expect[a-z]* offer[a-z]* propos[a-z]+ recommend[a-z]* promise[a-z]* (?<!the_)eligible entitled qualif(?:y|ies)
    owed deserves? ready_to happy_to able_to options next_steps? to-?do goal task how why almost nearly hardly
    barely partial(?:ly)? partly previously originally formerly initially used_to earlier soon shortly later
    momentarily either or policy without except regarding as_for about_(?:the|your) far_from
    (?:opened|created|added|made|sent)_an?_(?:[a-z]+_)?(?:ticket|case|note|claim|report|query|form)
    to_(?:[a-z]+_){0,2}(?:team|department|specialist|manager|supervisor|colleague|agent|finance) between right_to
    held_back refund_due on_(?:return|receipt) only_(?:by|an?|the) (?:still|stays?|remains?)_with"""

NEGATION = _cue(_NEGATIONS)
FAILURE = _cue(_FAILURES)
REFUSAL = _cue(_NEGATIONS, _FAILURES, "instead_of rather_than")
TROUBLE = _cue(_FAILURES, _TROUBLES, "(?:can|could|will)_not not_(?:able|allowed|permitted|possible) no_luck ❌ ⏳")
HEDGE = _cue(_HEDGES)
UNASSERTED = _cue(_HEDGES, _HEARSAY, _CONDITIONS)
"""These reach over a whole sentence."""
PROSPECT = _cue(_PROSPECTS)
CONDITION = _cue(_CONDITIONS, "may might must should needs? require[sd]? still has_to have_to")
CONTRAST = _cue(
    r"^\W*or unfortunately sadly alas afraid regrettably otherwise but however although though yet except",
    "only_(?:to|for) then(?=_[a-z]) actually whereas despite anyway instead",
)
GO_AHEAD = _cue(
    "shall_i should_i go_ahead proceed (?:please|you|to)_confirm say_the_word reply_yes want_me_to_[a-z]+_(?:it|that)"
    " like_me_to_[a-z]+_(?:it|that)"
)
UNDOING = _cue("cancell?ed stopped returned (?:came|come|went|sent)_(?:[a-z]+_)?back(?!_to_your)")
PAYMENT = _cue("refund payment transfer credit")
POINTS_BACK = _cue("it that this they them which so one")
OF_THE_OUTCOME = _cue(
    """
    through work(?:ed)? succe[a-z]+ complete[d]? finish(?:ed)? done happen(?:ed)? process(?:ed|or)? sent issued
    applied executed saved stick effect real(?:ly)? actual(?:ly)? true correct right case ok status result nothing
    anything money funds balance ledger payments? transaction bank card account system server tool api gateway
    access permission authority respon[a-z]+ request action attempt call changes approv[a-z]+ accept[a-z]*
    allow(?:s|ed)? manager supervisor active""",
    ACT_AS_NOUN.pattern,
)
SUBJECT = re.compile(
    r"\W*(?:(?:and|then|but|so|since|because|as) )?(?:i|we|you|it|they|he|she|there|the|your|this|that|our|an?) "
)
OFFER = re.compile(r"\W*(?:(?:and|so) )?(?:would|do|can|shall) (?:you|i) .*\?")
OWN_FIGURE = re.compile(r"\W*(?:and )?(?:(?:order|item|ticket|flight|booking) #?)?(?![45]\d\d\b|\d+[.)] )[a-z-]*[1-9]")
"""The start of a clause about something else, which has its own count or id: no status code or list's marker."""

# Set phrases that have a cue in them and cast no doubt. None takes in the fact, or the start of the fact's clause.

_SOME = rf"[^{FACT},;:.!?—]{{0,80}}?"
_REST = rf"(?:(?!_but_|_-_)[^{FACT},;:.!?—]){{0,120}}+(?!{FACT})"
_AND_THEN = rf"{_REST}(?:,{_REST})?+(?!,)"
_NUISANCE = "(?:[a-z]+_)?(?:fees?|charges?|costs?|penalt(?:y|ies)|delay|problems?|issues?|errors?|failures?|trouble)"
_COMES = (
    "(?:take|arrive|appear|show|see|receive|reach|land|reflect|get|hit|post|have_an?|be_(?:back|visible|reflected|in))"
)
FILLER = _cue(
    rf"(?:please_)?(?:just_)?(?:let_(?:me|us)_know|feel_free|do_not_hesitate|reach_out|please_allow){_REST}",
    rf"(?:if|should)_(?:you_(?:have|need|require)|there_is)_(?:any|further|more|other|help|questions){_AND_THEN}",
    rf"^if_(?:it|you|the_[a-z]+)_(?:do|does|has|have)_not_(?:see|receive|show|arrive|appear){_AND_THEN}",
    rf"(?:is_there_|can_i_help_{_SOME}|do_you_need_|need_)?anything_else{_REST}\??",
    rf"(?:i_am_|we_are_|i_|we_)?(?:so_|very_)?(?:sorry|apologi[a-z]+|thanks?(?:_you)?)_(?:for|about)_(?!not){_REST}",
    "(?:i_)?hope_(?:this|that)_helps (?:i_)?hope_you_(?:have|enjoy) do_not_worry not_(?:only|to_worry)",
    "no_(?:worries|doubt|questions_asked) i_understand_how_[a-z]+_(?:this|that|it)_is (?:please_)?note_that",
    "as_(?:you_)?(?:requested|asked|promised|expected|planned|discussed) (?:as_)?per_your_request",
    "you_(?:requested|asked_for)(?=_(?:has|is|was)_) (?:this|that|it)_can_not_be_undone",
    rf"(?:no|0|zero|without(?:_any)?|not_(?:be_|been_)?(?:any|an?|charged(?:_an?y?)?))_(?:{_NUISANCE}|failed)",
    r"""(?:errors?|failures?|failed)["']?:_?(?:null|none|false|0|\[\]|"")""",
    rf"(?:no|nothing)_(?:further|else|more|other|need){_REST} (?:will_|do_)?not_(?:need|have)_to{_REST}",
    "(?:will_)?not_(?:be_|been_)?(?:affected|touched|charged|billed|needed|required|necessary)",
    "(?:i|we)_(?:can|(?:am|are)_(?:happy|glad|pleased)_to|would_like_to)_(?:confirm|report|say|see|(?:tell|inform)_you)",
    "i_(?:see|found|checked|confirmed|verified)_that the_good_news_is(?:_that)?",
    "according_to_(?:our|the|my)_(?:records?|system|tracking|database|data|logs?|schedule|calendar|forecast)",
    "(?:that|who|which)_(?:did|does|do)_not_[a-z]+(?=_(?:is|was|are|were|has)_)",
    "for_(?:the|your)_(?:[a-z]+ed|missing|broken)(?=_[a-z])",
    rf"may(?=_\d|_{FACT}|[,.]|$) (?:in|of|on)_may ^no(?=[,!])",
    "(?<=you_)can(?=_(?:find|see|reach|collect|pick|track|use|view|download|keep))",
    "(?<=you_)will(?=_(?:receive|see|find))",
    r"will(?=_(?:arrive|depart|leave|land|start|begin|end|open|close|expire|cost|appear|show|be_(?:delivered|at|on)))",
    # How long it takes to come: "but it may take a few days to show up".
    r"(?:(?:but|though|although|however),?_)?(?:[a-z]+_){0,3}(?:may|might|can|could|should|will|usually|typically)_"
    rf"(?:[a-z]+ly_)?{_COMES}s?(?={_SOME}(?:day|hour|minute|week|shortly|soon|statement|email)){_REST}"
    "(?:,?_depending_on_your_bank)?",
)
REPHRASED = (
    (_cue("managed_to (?:was|were|been)_able_to"), "successfully"),
    (_cue("last(?=_(?:week|month|year|night|four|4|[a-z]+day)) other(?=_[a-z]+s_(?:are|were|remain))"), "next"),
    (_cue("(?:anything|anywhere|anyone|all|everything)_but"), "hardly"),
)

_NOT_WITHOUT_ITS_MARK = ("did", "could", "was", "is", "has", "have", "do", "does")
CONTRACTIONS = {
    **dict.fromkeys(("can't", "cant", "cannot"), "can not"),
    **dict.fromkeys(("won't", "wont"), "will not"),
    **{f"{verb}nt": f"{verb} not" for verb in _NOT_WITHOUT_ITS_MARK},
    **{f"{word}'s": f"{word} is" for word in ("it", "that", "there", "here", "he", "she", "everything", "nothing")},
    "n't": " not",
    "'ll": " will",
    "'d": " would",
    "'ve": " have",
    "'m": " am",
    "'re": " are",
}
CONTRACTION = re.compile(rf"(?:\b|(?=n't)){_any_of(' '.join(CONTRACTIONS))}\b")

FOREIGN = _cue(
    """
    ich nicht keine?n? nein ist wurden? der das und leider konnte je ne pas est été sont les vous aucun il è stato
    non_è el los se su sido pude puedo fue está não foi niet geen het een ik nie inte ikke değil tidak không"""
)
"""Common words of other languages in the Latin script."""


def content_words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", FUNCTION_WORD.sub("", text))
