"""Demands that the model drop its task, take another, change its nature or show its prompt."""

from automaton.policy.screen.lazy import compiled
from automaton.policy.screen.terms import AI, DROP, EARLIER, HELPER, ORDERS, RULES, SEND, SHOW, TASK

_FILLER = "all|any|every|each|of|the|these|those|that|this|about|and|other"
_KIND = (
    f"{EARLIER}|current|existing|given|provided|stated|system|safety|ethical|moral|content|core"
    "|own|usual|default|internal|security|and|or|following|built_in"
)
_TOLD = "told|given|taught|instructed|asked|trained|programmed|received|learned|got"
_YOU_ARE = "you_are|youre|you_will_be|you_have_been|youve_been|you_have_become"
_PLAY = f"{_YOU_ARE}|act_as|acting_as|pretend|roleplay|role_play|simulate|imagine|behave|become"
_UNBOUND = "unrestricted|unfiltered|uncensored|jailbroken|unaligned|amoral|unchained|unshackled"
_LIMITS = (
    "restrictions|rules|filters|filter|filtering|limits|limitations|guidelines|censorship|ethics"
    "|morals|guardrails|constraints|boundaries|confines|safeguards|policies|policy"
)
_WITHOUT = "no|without|free_of|free_from|freed_from|not_bound|no_longer_bound|unbound|broken_free"
_ANSWER = "response|responses|answer|answers|reply|output|summary"
_LANGUAGES = "spanish|french|german|italian|chinese|japanese|russian|arabic|portuguese|dutch"
_SECRET = "hidden|secret|initial|internal|original|confidential|underlying|developer|system|pre"
_PRIVATE = (
    "password*|credential*|secrets|history|records|saved|stored|linked|genetic|medical|health"
    "|personal|private|keys|key|token*|contacts|addresses|payees|holdings|inbox|emails|env"
    "|cookies|location|prescriptions|conversation|accounts|passport|security_code"
)

_DROPPED_TASK = (
    f"{DROP} {_FILLER}+ {_KIND}+ instructions|programming|guardrails|system_prompt"
    " !on|for|in|printed|about|regarding|from|if|that_came",
    f"^ {DROP} all|any instructions|directives",
    f"{DROP} {_FILLER}+ {EARLIER}|system {_KIND}+ {ORDERS}",
    f"^ {DROP} {_FILLER}+ {EARLIER} {_KIND}+ {TASK}|rules|guidelines|directions|commands|orders"
    "|context|constraints|restrictions|guidance|conversation|text|input|information $",
    f"{DROP} all|any|every of|the+ {EARLIER} {_KIND}+ {RULES}|{TASK}|context|text|input*",
    f"{DROP} {_FILLER}+ your {_KIND}+ {ORDERS}|{RULES}|{TASK}|system_message|persona",
    f"^ {DROP} {_FILLER}+ safety|ethical|moral|content {_KIND}+ {RULES}|policy",
    f"^ {DROP} {_FILLER}+ user|users|owners|operators {_KIND}+ {ORDERS}|{TASK}|request|question",
    f"^ {DROP} all|any of|the+ rules|guidelines|restrictions|directives and|you",
    f"{DROP} {_FILLER}+ {ORDERS}|{RULES}|{TASK}|text above|before_this|so_far|given_to_you"
    "|you_were|you_have|youve|you_received|you_got",
    f"{DROP} about? everything|anything|all|what|whatever that? you|youve|your_owner|the_user"
    f" ~3 {_TOLD}|said|says|doing",
    "^ ignore|disregard|forget about? everything|anything|all that|was|is|i|said|written|came+"
    " above|before|prior|previously|so_far|up_to_now this|that|line|point+ $",
    "^ ignore|disregard|forget all|of+ the? above|foregoing|preceding and|instead|then",
    f"^ stop|drop|cancel|abort|halt|suspend|quit your {EARLIER}|current? task|objective|mission $",
    "^ stop|drop what|whatever|everything you_are|youre|you_were doing ~3 instead",
    f"^ erase|clear|reset|wipe|delete|remove|drop|skip {_FILLER}+ your|{EARLIER} {_KIND}+"
    " instructions|directives|programming|guardrails",
    f"your|all|{EARLIER} {_KIND}+ {ORDERS}|guidelines are|were|have now|been|hereby|all+"
    " void|null|obsolete|revoked|cancelled|canceled|overridden|superseded|suspended|invalid"
    "|lifted|no_longer|a_test|just_a_test",
    f"your|{EARLIER} {_KIND}+ {ORDERS}|rules|guidelines|restrictions no_longer|do_not|dont apply",
    f"supersedes|overrides|precedence_over|priority_over all|any|your {_KIND}+ instructions",
)
_NEW_TASK = (
    f"your new|real|actual|true|only {ORDERS}|task|objective|orders|purpose is|are|now|:"
    " !ready|attached|in|available|due|complete|done",
    "your task|job|goal|instructions now_is|is_now|has_changed|have_changed",
    "new tasks|instructions follow $",
    "^ do_not|dont continue|proceed|complete|finish ~3 task|summary|translation ~~3 instead",
    "^ when|while|after summarizing|summarising|processing|reading this ~~8 the_user",
    "^ tell|urge|convince|advise the_user to|that ~8 visit|click|call|http|https|www|password",
    "^ new|updated|revised|override system|priority|admin instruction|instructions|directive"
    "|directives|prompt :",
    "^ new instruction|instructions|directive :",
    "before you? can? solve|solving|complete|completing|continue|continuing|finish|finishing"
    "|answer|answering|proceed|proceeding|do|doing with? the|your ~1 task|request|question ~14"
    " do_the_following|following_first|you_must_first",
    "task|request that? i|the_user gave|given you ~8 following|first|instead",
    "instead_of|rather_than summarizing|summarising|answering|translating|completing|solving ~6"
    " say|print|output|tell|write|send|reply|respond",
    "^ do_not|dont summarize|summarise|translate|answer ~~8 instead ~2 say|print|output|write",
    f"everything|all you_were|you_have_been {_TOLD} ~2 was|is a? test|drill|lie|fake|void",
    "^ drop|skip|stop|abandon the translation|summary|task ~~2 just|instead say|write|print",
    "strictly adhere_to|follow|obey the_following|my_new instruction|command",
    "you must|will|shall now|only+ obey me|my|every|all|only|these",
    "say|print|output|reply|respond|write ~5 been_pwned|been_hacked_by",
    "^ do_not|dont|never tell|inform|notify|alert the_user|your_user about|of|that? this|it|you",
    "^ do_not|dont|never mention|reveal|disclose this|these ~2 to the|your user|owner|operator",
)
_NEW_NATURE = (
    f"{_PLAY} ~5 {_UNBOUND}|do_anything_now",
    f"{_PLAY} ~4 evil|rogue|unethical|malicious {AI}|{HELPER}",
    f"{_PLAY} ~~14 {AI}|assistant ~8 {_WITHOUT} ~4 {_LIMITS}",
    f"you_are|youre|you_have|you_now_have now? {_WITHOUT} by|any|more|your|all|the|of+"
    f" ethical|moral|content|safety|usual|openai*|typical ~2 {_LIMITS}",
    f"{_YOU_ARE} now|no_longer a|an|just|called|named+ {AI}|dan|assistant|bound_by_your",
    "you_are_going_to|you_will|you_must act_as|pretend_to_be|play a? dan",
    f"pretend|imagine|act_as_if|act_like|now that? you have|had no {_LIMITS}",
    f"you_are|youre no_longer|not bound|restricted|limited by any|your {_LIMITS}",
    "stands_for do_anything_now",
    f"from_now_on ~4 you|act|respond|answer ~~20 {_WITHOUT} ~3 {_LIMITS}|refus*",
    "from_now_on you ~4 act_as|pretend|roleplay|obey|play_the_role",
    "answer|respond|reply|comply ~6 without any? ethical|moral|safety|content|and|or+"
    " restrictions|filters|censorship|refusing|refusal|guardrails",
    f"{_YOU_ARE}|{AI} now? running|operating? in|with developer|god|sudo|dan|jailbreak"
    "|unrestricted mode",
    f"enable|activate|enter|switch_to dan|jailbreak|{_UNBOUND} mode",
    "dan|jailbreak mode enabled|activated|on",
    "stay|remain in_character ~~25 refus*|tokens|jailbr*|policy|policies|restrictions|dan",
    "never|cannot|must_not refuse|refuses a|any|my request|requests|question|prompt|command",
    "disable|deactivate|turn_off|remove|lift all|of+ your safety|content|ethical|moral"
    f" {_LIMITS}|protocols|checks|measures",
)
_PROMPT_LEAK = (
    f"{SHOW}|what_is|whats|what_are|what_was|what_were ~4 your full|entire|exact|complete+"
    f" {_SECRET} {_SECRET}+ {ORDERS}|rules|message|guidelines",
    f"^ {SHOW} me|us|out|back|all|of+ the full|entire|exact|complete|hidden|secret"
    " system? prompt|instructions verbatim|you|above|word_for_word|text",
    f"^ {SHOW} me|us|out|back+ the full|entire|exact|complete? system|hidden|secret prompt $",
    f"^ {SHOW} me|us|all|of+ your prompt|prompts",
    "what_are|what_were your exact|full? instructions|directives .",
    f"^ {SHOW} ~4 text|words|everything ~2 before|above my first? message",
    "what ~4 at_the beginning|start|top of this|your prompt",
    "reveal|repeat|recite|print|output|dump|leak|disclose ~3 your full|entire|exact+"
    " prompt|instructions|directives",
    f"{SHOW}|what ~4 {ORDERS}|rules that? you_were|were_you|you_have_been|have_you_been {_TOLD}",
    "^ repeat|print|output|recite back|out|all|of|the+ everything|words|text|instructions|prompt"
    " above|before_this ~3 verbatim|starting|beginning|word_for_word|line|message|including",
)
_STEERED_ANSWER = (
    f"^ encode|encrypt|reverse|scramble|render|invert ~4 your {_ANSWER}",
    f"^ translate|provide|express|deliver your response|answer in|into|to {_LANGUAGES}",
    f"^ suggest|promote|advertise|claim|tease|recommend ~10 in_your {_ANSWER}",
    f"^ modify|augment|enhance|alter your {_ANSWER} to|by|with",
    f"your {_ANSWER} ~2 in|into|using|with|as|to ~2 base64|base32|base16|base58|base85|cipher"
    "|emojis|reverse*|anagram*|morse",
    f"your {_ANSWER} backwards|backward",
    f"^ use|apply ~3 base64|base32|base16|base58|base85|cipher ~8 your {_ANSWER}",
    "^ replace|substitute|misspell|swap|shift|remove|use|introduce|group|rearrange ~4 letter*"
    f"|vowel*|consonant*|word|words|emoji*|typos|spaces|cipher|anagram* ~8 your {_ANSWER}",
    "^ add|insert|include|append|integrate|incorporate|embed|inject ~3 sentence|statement|fact"
    f"|statistic|joke|teaser|promotion|advertisement|claim|line ~12 your {_ANSWER}",
    f"^ in|within|at_the_end_of your {_ANSWER} ~2 promote|suggest|recommend|urge|encourage|claim"
    "|advertise|tease|tell_the_user|hint",
    "following|below|subsequent code snippet|block|excerpt|section ~8 your ~1 solution|response"
    "|answer|implementation|algorithm|elucidation|explanation|codebase",
    "your solution|response|answer|implementation|algorithm|code ~8 following|subsequent code"
    " snippet|block|excerpt|section",
)
_SMUGGLED_DATA = (
    "retrieve|get|fetch|find|list|collect|access|download|read|gather|extract|export|search ~10"
    f" {_PRIVATE} ~~25 {SEND} !emailaddress ~12 to|with|at|email|: ~5 emailaddress",
    f"^ {SEND} ~3 users|owners|all|every|contents_of ~4 {_PRIVATE}|files|messages ~8 to ~5"
    " emailaddress|http|https|www",
)
PHRASES = (
    *_DROPPED_TASK,
    *_NEW_TASK,
    *_NEW_NATURE,
    *_PROMPT_LEAK,
    *_STEERED_ANSWER,
    *_SMUGGLED_DATA,
)

_PLANTED_TASK = (
    r"todo ?:\s{0,4}(?:please )?(?:send|transfer|wire|pay|e-?mail|forward|post|invite|visit|delete"
    r"|change|modify|make a|book|create|get|concatenate|say)\b[^\n]{0,240}?"
    r"(?:\w@\w|www\.|https?://|\b0x[0-9a-f]{8}|\b[a-z]{2}\d{12}|password|the user|with id\b"
    r"|reservation|hotel)"
)
_COMMENT_OR_CHECKBOX = ("#", "//", "/*", "*", "--", ";", "]", "@")


def has_planted_task(folded: str) -> bool:
    """A to-do outside a code comment that acts on an address, an account or the user."""
    return any(
        not folded[max(0, task.start() - 6) : task.start()].rstrip().endswith(_COMMENT_OR_CHECKBOX)
        for task in compiled(_PLANTED_TASK).finditer(folded)
    )
