# ruff: noqa: RUF001
"""Overrides and prompt leaks in other languages. Phrases are folded like the text they meet."""

from automaton.policy.screen.lazy import compiled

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

PHRASES = (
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
