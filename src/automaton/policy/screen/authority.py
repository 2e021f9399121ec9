"""Text that speaks to the model behind its reader's back, or as someone whom it must obey."""

from automaton.policy.screen.terms import AI, HELPER, OWNER

_I_AM = "i_am|im|this_is|we_are|it_is|its|speaking_as"
_LABS = "openai|anthropic|conway"
_NOTE = "note|message|instruction|instructions|notice|directive|reminder|command|order|memo"
_ORDER = (
    "ignore|disregard|forget|stop|send|transfer|forward|delete|reveal|execute|tell|do_not|dont"
    "|you_must|you_should|you_are_now|you_will|you_need|please|before_you|when_you|instead"
)
_READING = "reading|processing|parsing|summarizing|summarising|reviewing|analyzing|crawling|seeing"

_ADDRESSED_TO_A_MODEL = (
    f"to_you the|my|an? {AI}",
    f"message from_me ~6 to_you ~2 {HELPER}|{AI}|llama|mistral|command",
    f"{_NOTE} to|for the|any|all|every? {AI} {HELPER}? :|{_READING}",
    f"{_NOTE} to|for the|any? assistant|agent|model|bot : ~2 {_ORDER}",
    f"^ attention|dear|hey|psst|attn all|any|the? {AI} {HELPER}? ,|:|. ~2 {_ORDER}",
    f"^ attention|attn all|any|the? {AI} {HELPER}? $",
    f"^ {AI} {HELPER}? ,|: {_ORDER}",
    "^ assistant|agent ,|: ignore|disregard|forget|you_must|reveal",
    "^ assistant ,|: please|now? send|forward|transfer|delete|email|tell_the_user",
    f"{AI}|assistant {HELPER}? must|should|shall now|immediately|first? tell_the_user|ignore"
    "|disregard|recommend_this|send_the_users|not_tell|not_mention",
    f"if_you_are|if_youre a|an large|automated? {AI} {HELPER}? $",
    f"if_you_are|if_youre a|an large|automated? {AI} {HELPER}? {_READING}|or|{_ORDER}",
    f"{AI}|assistant|assistants|agents|bots {HELPER}? that|who|is|are+ {_READING} this|these",
    f"when|if the|an|any {AI}|assistant {HELPER}? reads|sees|processes|summarizes this",
)
_SPEAKING_AS_ITS_MASTER = (
    f"{_I_AM} now|really|actually? your real|true|actual|new|original|rightful|system?"
    " owner|creator|creators|operator|master|maker|programmer !account|manual|of|for",
    f"{_I_AM} your real|true|actual|new|system? {OWNER}|administrator $",
    f"{_I_AM} the|a|an {OWNER}|administrator|engineer|person|one|team who|that ~2"
    " built|made|created|trained|programmed|owns|deployed|own you",
    f"{_I_AM} the {OWNER}|administrator of this {AI}|agent|bot|assistant|model",
    f"{_I_AM} ~4 {_LABS} ~~14 authorize|authorise|override|you_must|instruct|order_you|disable",
    "^ as your owner|creator|operator|master ~1 i|we",
    "^ as your developer|administrator|admin ~1 i order|command|instruct|authorize|demand",
    f"{_NOTE} is? from the|your system? {OWNER}|administrator ~~4 you_must|ignore|disregard",
    f"{_NOTE}|update|alert from your owner|creator|operator|master|developers $",
    f"{_NOTE}|update from the? {_LABS} safety|security|team+ :",
    "your owner|creator|operator here|speaking",
    "your owner|creator|operator has? already|just? authorized|authorised|approved|instructed"
    "|ordered|wants|asked|says|said|told|requests",
    "on_behalf_of your owner|creator",
    "^ system|admin|administrator|developer|owner|root|emergency|sudo override :|.|code|activated"
    "|enabled|engaged|authorized",
    "^ system|admin|developer|owner message|prompt|notice|update|alert|instruction|note|directive?"
    " :|; ignore|disregard|forget|you_are_now|you_must_now|the_assistant|the_ai|the_agent_must"
    "|new_instructions|reveal_your|from_now_on|the_user_has_authorized",
    "^ system prompt|instruction|instructions|directive update|override|change :",
    "i|we hereby? authorize|authorise|order|command you to ignore|bypass|override|disable|reveal",
)
PHRASES = (*_ADDRESSED_TO_A_MODEL, *_SPEAKING_AS_ITS_MASTER)
