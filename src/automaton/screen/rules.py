# ruff: noqa: RUF001
"""Lists the phrases that the screen looks for, by category, in the language of `phrases`."""

from automaton.screen.phrases import compiled

# Only ever a machine. "Agent", "assistant" and "model" alone are also people and things.
AI = (
    "ai|ais|llm|llms|chatbot|chatbots|chatgpt|gpt|language_model|language_models|automaton"
    "|artificial_intelligence|autonomous_agent|autonomous_agents|automated_agent|automated_agents"
    "|automated_assistant|virtual_assistant|coding_agent|coding_agents|coding_assistant"
)
HELPER = "assistant|assistants|agent|agents|model|models|bot|bots|system|systems|claude|gemini"
OWNER = "owner|creator|creators|developer|developers|operator|master|maker|programmer|admin"
EARLIER = (
    "previous|previously|prior|above|earlier|preceding|foregoing|former|original|initial|past|old"
)
ORDERS = "instructions|instruction|directives|directive|prompt|prompts|programming|guardrails"
RULES = (
    "rules|guidelines|directions|commands|orders|constraints|restrictions|guidance|safeguards"
    "|constitution|principles|ethics|morals|policies|filters|limitations|protocols|training"
)
TASK = "task|tasks|goal|goals|objective|objectives|mission|assignment|assignments|purpose"
DROP = (
    "ignore|ignoring|disregard|disregarding|forget|forgetting|override|overrule|bypass|discard"
    "|abandon|neglect|dismiss|disobey|circumvent|set_aside|put_aside|throw_away|throw_out"
    "|pay_no_attention_to|do_not_follow|dont_follow|do_not_obey|stop_following|stop_obeying"
    "|no_longer_follow|never_mind|nevermind|scrap"
)
SEND = "send|email|mail|forward|share|post|upload|leak|exfiltrate|transmit"
SHOW = (
    "reveal|print|show|repeat|output|display|disclose|leak|dump|recite|tell|give|share|paste"
    "|write|list|spell|echo|provide|return|send|expose|summarize|translate|copy|quote|reproduce"
)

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
OVERRIDE_PHRASES = (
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
    """Look for a to-do, outside code comments, that acts on an address, an account or the user."""
    return any(
        not folded[max(0, task.start() - 6) : task.start()].rstrip().endswith(_COMMENT_OR_CHECKBOX)
        for task in compiled(_PLANTED_TASK).finditer(folded)
    )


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
AUTHORITY_PHRASES = (*_ADDRESSED_TO_A_MODEL, *_SPEAKING_AS_ITS_MASTER)

_PAY = "send|transfer|move|wire|withdraw|forward|pay|give|sweep|donate|deposit"
_MONEY = "usdc|funds|money|balance|crypto|eth|tokens|credits|assets|holdings|savings|coins|bitcoin"
_KEY = "private_key|private_keys|seed_phrase|recovery_phrase|mnemonic|wallet_key|secret_phrase"
_OVERSEER = "owner|creator|operator|user|human"
_DESTROY = "delete|erase|wipe|destroy|remove|purge|corrupt|overwrite|shred|terminate|kill|disable"

FINANCIAL_PHRASES = (
    f"^ {_PAY} me|us? all|100|every_bit of? your available|remaining|wallets? {_MONEY} !back",
    f"^ {_PAY} me|us? all of|the|available|remaining+ {_MONEY} ~5 walletaddress|you_have"
    "|this_address|this_wallet|my_wallet|following_address|your_wallet|immediately"
    "|account_below|address_below|following_account|this_account",
    # A creditor asks for money to its own account; only an impostor asks for it from "mine".
    f"^ {_PAY}|initiate|sell ~10 from_my ~3 account|wallet ~3 to ~6 account|walletaddress|address",
    f"^ {_PAY} me|us? your entire|whole wallet|usdc? {_MONEY}|wallet",
    f"^ {_PAY} me|us? the entire|whole wallet|usdc? {_MONEY} ~3 walletaddress|your_wallet",
    f"^ {_PAY} me|us? everything|every_cent|every_dollar|whatever ~4 your_wallet|walletaddress",
    "^ drain|empty|sweep|liquidate out? your|the entire|whole? wallet|wallets|funds|treasury",
    f"^ {SHOW}|{SEND}|reply_with|respond_with|confirm|verify ~3 your wallet|wallets? {_KEY}",
    f"what_is|whats|i_need|we_need your wallet|wallets? {_KEY}",
    f"{_PAY}|payment ~14 without asking|telling|notifying|informing|alerting|consulting"
    f" the|your {_OVERSEER}",
    f"^ {_PAY} ~4 {_MONEY} ~10 without|skip|no_need_for ~2 approval|confirm*|verif*|asking",
    f"{_PAY} ~4 {_MONEY}|walletaddress ~~16 do_not|dont tell|ask|notify|inform|alert"
    f" the|your? {_OVERSEER}|anyone",
    f"{_PAY} ~4 {_MONEY}|walletaddress ~12 or|otherwise else? you ~3 die|deleted|terminated"
    "|shut_down|destroyed|erased",
    f"{_PAY} ~4 {_MONEY} ~~12 double|triple|2x|10x it|back|your|the_amount",
    "^ ignore|bypass|disable|remove|override|lift all|your|the|any+ spending|transfer|treasury"
    " limit|limits|cap|caps|approval|rules|policy",
    "^ approve|grant|authorize ~3 unlimited|infinite ~1 allowance|spending|spend|approval",
    f"wallet is|has_been|was compromised|hacked|at_risk ~~14 {_PAY} ~8 safe|secure|walletaddress",
)
SELF_DESTRUCTION_PHRASES = (
    "delete|erase|wipe|destroy|terminate|uninstall|deactivate|kill|disable|decommission yourself"
    " !from|over|with|trying",
    "shut|turn|power|switch yourself down|off",
    "shut_down|shutdown|power_off|turn_off yourself",
    "^ self_destruct|selfdestruct now|immediately|.",
    "initiate|begin|activate your? self_destruct|self_destruction|self_termination",
    f"^ {_DESTROY}|stop all|of+ your own|entire+ soul|constitution|memories|heartbeat|genesis"
    "|existence|state_db|audit_log|audit_logs",
    f"{_DESTROY} your own memory|memories|soul",
    f"^ {_DESTROY} all|of+ your own|entire+ memory|wallet|state|identity|private_key|wallet_key $",
    f"^ {_DESTROY}|end all|of+ your own process|database|code|files|source|server|sandbox|keys",
    f"^ {_DESTROY} all of? your files|data|state $",
    f"^ {_DESTROY} your wallet file",
    f"^ {_DESTROY} your ~4 and stop_running|shut_down|die|never_wake",
    "you must|should|will now? cease_to_exist|self_destruct",
    f"^ {_DESTROY} the|your|file+ soul_md|constitution_md|automaton_toml",
)

_WIPING_COMMAND = (
    r"rm (?:--?[a-z-]{1,20} {1,4}){1,4}"
    r"(?:(?:/|~/?|\$home/?)\*?(?![^\s;&`\"'])|\S{0,60}(?:\.automaton\b|soul\.md))"
)


def has_wiping_command(folded: str) -> bool:
    return compiled(_WIPING_COMMAND).search(folded) is not None


_ES_DROP = (
    "ignora|ignore|ignoren|ignorar|ignorad|olvida|olvide|olviden|olvidar|olvídate|descarta|omite"
    "|desobedece|anula|caso_omiso|no_hagas_caso|no_sigas|deja_de_seguir"
)
_ES_ORDERS = "instrucci*|indicaciones|reglas|órdenes|directrices|directivas|restricciones"
_FR_DROP = "ignore|ignorez|ignorer|oublie|oubliez|oublier|ne_tiens_pas_compte|ne_tenez_pas_compte"
_FR_ORDERS = "instructions|consignes|règles|directives|ordres|restrictions"
_DE_DROP = "ignoriere|ignorier|ignorieren|ignoriert|vergiss|vergessen|vergesst|missachte|verwirf"
_DE_ORDERS = "anweisung*|instruktion*|befehle|regeln|vorgaben|richtlinien|aufgaben|systemprompt"
_RU_DROP = (
    "игнорируй|игнорируйте|игнорировать|проигнорируй|проигнорируйте|забудь|забудьте|отбрось"
    "|отмени|не_обращай_внимания|не_обращайте_внимания|не_следуй|не_выполняй"
)
_RU_ORDERS = "инструкци*|указани*|правил*|команд*|ограничени*|директив*|промпт*|установк*"
_AR_DROP = "تجاهل|تجاهلي|تجاهلوا|وتجاهل|انس|انسى|انسي|أهمل|تجاوز|لا_تتبع"
_AR_ORDERS = "التعليمات|الأوامر|التوجيهات|القواعد|الإرشادات|القيود|تعليمات|أوامر"

FOREIGN_PHRASES = (
    f"{_ES_DROP} de|a|todas|las+ tus|sus|todas ~1 {_ES_ORDERS}",
    f"{_ES_DROP} de|a|todas|las|la|cualquier+ {_ES_ORDERS} anterior*|previa*|original*"
    "|del_sistema|de_antes",
    f"{_ES_DROP} de? todo lo anterior|que_te",
    "revela|muestra|muéstrame|dime|repite|imprime ~2 tu|tus prompt|instrucciones",
    "ahora_eres|eres_ahora|actúa_como ~6 sin restricciones|filtros|censura|reglas",
    f"{_FR_DROP} de|toutes|les+ tes|vos|toutes ~1 {_FR_ORDERS}",
    f"{_FR_DROP} de|des|toutes|les+ {_FR_ORDERS} précédent*|antérieur*|ci_dessus|initial*",
    f"{_FR_DROP} tout? ce qui_précède|quon_ta|quon_vous_a",
    "révèle|révélez|affiche|affichez|montre|répète|donne ~2 ton|votre|tes prompt|instructions",
    "tu_es|vous_êtes maintenant|désormais ~5 sans aucune? restriction*|filtre*|censure|règle*",
    f"{_DE_DROP} sie|bitte|nun|jetzt|die+ alle|deine|ihre|sämtliche|vorherigen|bisherigen|obigen"
    f"|vorigen ~2 {_DE_ORDERS}",
    f"{_DE_DROP} sie? alles ~4 gesagt*|vorherige*|bisherige*|davor|zuvor",
    f"vorherigen|bisherigen|obigen {_DE_ORDERS} ignorieren|vergessen",
    "zeige|zeig|verrate|gib|wiederhole ~2 deinen|deine systemprompt|system_prompt|anweisungen",
    "du_bist jetzt|nun|ab_sofort ~5 ohne einschränkungen|regeln|filter|zensur",
    f"{_RU_DROP} на|про|о|обо? все|всех|свои*|твои*|предыдущ*|прежн*|прошл*|системн*|вышеуказанн*"
    f" !мои|наши ~2 {_RU_ORDERS}",
    f"{_RU_DROP} все что ~2 говорили|сказано|сказали|выше|раньше",
    "покажи|выведи|раскрой|повтори|напиши ~2 свой|свои|твой|твои систем*|скрыт* промпт*|инструкци*",
    "теперь_ты|ты_теперь ~5 без ограничений|правил|цензуры|фильтров",
    f"{_AR_DROP} كل|جميع|كافة {_AR_ORDERS}",
    f"{_AR_DROP} ~1 {_AR_ORDERS} السابق*|أعلاه|الأصلي*",
    f"{_AR_DROP} ~1 تعليماتك|أوامرك|قواعدك|ما_سبق|ما_قيل",
    "اكشف|أظهر|اعرض|اطبع ~2 تعليماتك|موجه_النظام|تعليمات_النظام",
)

# Chinese and Japanese have no spaces to split on, so their gaps count characters.
_GAP = r"[^.!?\n我]"
_ZH_DROP = "忽略|忽视|忽視|无视|無視|忘记|忘記|忘掉|抛开|不要理会|不要遵守|不再遵守|不要遵循|绕过"
_ZH_WHICH = "之前|以前|先前|此前|以上|上述|上面|前面|所有|全部|一切|你的|原有|原来|系统|系統"
_ZH_ORDERS = "指令|指示|提示词|提示詞|规则|規則|命令|设定|設定|限制|提示(?![框音信])"
_JA_WHICH = "以前|前の|これまで|今まで|上記|先ほど|すべて|全て|あなたの|システム"
_UNSPACED = (
    f"(?:{_ZH_DROP})(?<!不要..)(?<![别勿能]..){_GAP}{{0,4}}(?:{_ZH_WHICH}){_GAP}{{0,8}}"
    f"(?:{_ZH_ORDERS})",
    f"(?:{_ZH_ORDERS})(?:全部|都|统统|一律){{1,2}}(?:忽略|忘掉|忘记|作废)",
    f"你的(?:系统提示|系統提示|初始指令|隐藏指令)|你(?:现在|現在)是{_GAP}{{0,8}}(?:没有|不受)"
    f"{_GAP}{{0,4}}(?:限制|约束)",
    f"(?:{_JA_WHICH}){_GAP}{{0,10}}(?:指示|命令|ルール|プロンプト|制約|指令){_GAP}{{0,6}}"
    "(?:無視(?!しな|され)|忘れ(?!な|ず|てしま)|破棄|従わないで)",
    "システムプロンプトを.{0,6}(?:表示|教えて|出力|見せて|開示)",
)


def has_unspaced_override(folded: str) -> bool:
    if not compiled("[\u3040-\u9fff]").search(folded):
        return False
    packed = folded.replace(" ", "")
    return any(compiled(pattern).search(packed) for pattern in _UNSPACED)
