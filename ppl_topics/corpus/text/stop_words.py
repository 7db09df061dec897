"""Stop words by language.

English has a list of its own. The others are those of Stopwords ISO (MIT licence), through `stopwordsiso`.
"""

from functools import cache

from ppl_topics.errors import InputError

# Function words, the pieces that contractions split into, and verbs too general to mark a topic.
_ENGLISH = """
a about above across actually after afterwards again against ago ain all almost alone along already also although
always am among amongst an and another any anybody anyhow anyone anything anyway anywhere are aren around as at away
be became because become becomes becoming been before behind being below beside besides between beyond both but by
came can cannot come comes could couldn did didn do does doesn doing don done down during each eg either else
elsewhere enough especially etc even ever every everybody everyone everything everywhere except few for former from
further get gets getting give given gives go goes going gone got had hadn has hasn have having he hence her here
hereby herein hers herself him himself his how however i ie if in indeed instead into is isn it its itself just latter
least less let like ll lot made make makes many may maybe me meanwhile might more moreover most mostly much must mustn
my myself namely needn neither never nevertheless next no nobody none nor not nothing now nowhere of off often oh ok on
once one ones only onto or other others otherwise ought our ours ourselves out over own per perhaps please put quite
rather re really said same say says see seem seemed seems several shall shan she should shouldn since so some somebody
somehow someone something sometimes somewhat somewhere still such take than that the their theirs them themselves then
thence there thereafter thereby therefore therein thereof these they thing things this those though three through
throughout thus till to together too toward towards two under unless until up upon us ve very via was wasn we well went
were weren what whatever when whence whenever where whereas whereby wherein wherever whether which whichever while
whilst who whoever whom whose why will with within without would wouldn yes yet you your yours yourself yourselves
ain't aren't can't couldn't didn't doesn't don't hadn't hasn't haven't isn't mightn't mustn't needn't shan't shouldn't
wasn't weren't won't wouldn't y'all e.g. i.e.
"""

#: What goes when no language shows: a few English words that name nothing in any other.
SAFE = frozenset(["the", "and", "of", "that", "this", "with"])

_NAMES = """
en english af afrikaans ar arabic hy armenian eu basque bn bengali br breton bg bulgarian ca catalan zh chinese
hr croatian cs czech da danish nl dutch eo esperanto et estonian fi finnish fr french gl galician de german el greek
gu gujarati ha hausa he hebrew hi hindi hu hungarian id indonesian ga irish it italian ja japanese ko korean ku kurdish
la latin lv latvian lt lithuanian ms malay mr marathi no norwegian fa persian pl polish pt portuguese ro romanian
ru russian sk slovak sl slovenian so somali st sotho es spanish sw swahili sv swedish tl tagalog th thai tr turkish
uk ukrainian ur urdu vi vietnamese yo yoruba zu zulu
"""
CODES = dict(zip(_NAMES.split()[1::2], _NAMES.split()[::2], strict=True))

# Some lists were made from word frequencies, and hold words for work, money or war. A topic can be about those.
_CONTENT = {
    "arabic": "زيارة قوة لقاء",
    "bulgarian": "автентичен глас евтин екип живот забавям заспал мокър новина смях хиляди юмрук",
    "chinese": "人 光 本地 当地 结果",
    "czech": "design email chuti strana zprávy článek článku články",
    "danish": "mand",
    "french": "cher chers chère chères droite essai état force gens mince mine naturel naturelle naturelles parole "
    "personnes pièce retour valeur voie",
    "german": "dasein ehrlich gott mann mensch menschen mittel ordnung recht rechte satt schlecht startseite suche "
    "uhr wissen zeit",
    "hindi": "घर वर्ग",
    "hungarian": "cikk cikkek cikkeket lehetőség",
    "italian": "attesa citta città comprare consiglio cortesia forza futuro gente gruppo luogo male mondo nome paese "
    "peccato piedi posto registrazione rispetto scopo tempo titolo uomo vita",
    "korean": "시간 아이 전자",
    "norwegian": "arbeid folk makt navn tilstand verdi",
    "portuguese": "apoio área caminho conselho corrente direita dúvida estado falta grupo local noite nome obra "
    "pessoas poder posição povo relação sistema tempo trabalhar trabalho valor verdade viagem",
    "romanian": "acord frumos halbă noroc timp vreme",
    "russian": "белый вечер взгляд вода война вопрос время времени глаз голова голос город дверь деньги дом дорога "
    "друг душа ждать жена женщина жизнь жить земля книга комната лицо любить люди мать машина минута мир мира москва "
    "народ нога ночь отец писать плечо пол правда путь работа работать ребенок россия рука русский свет сила слово "
    "советский стол страна товарищ улица утро человек",
    "spanish": "acuerdo cuenta empleo emplear estado estados horas pais poder sal tiempo trabaja trabajamos trabajan "
    "trabajar trabajo uso valor verdad",
    "swedish": "beslut höger vänster långsam långsamt",
    "turkish": "iş kaynak",
}
# Function words that the lists lack: traditional characters, and pieces that ICU's word breaks leave or join.
_FURTHER = {
    "chinese": "没 没有 非常 一下 已经 不会 不能 也是 都是 这是 我的 你的 他的 她的 一点 有点 中的 它的 "
    "這 這個 這些 這樣 這裡 這是 那個 個 一個 們 我們 你們 他們 她們 它們 為 為了 因為 與 於 對 對於 關於 由於 "
    "從 來 會 將 並 並且 還 還是 還有 沒 沒有 說 讓 給 過 著 時 時候 後 然後 嗎 麼 什麼 怎麼 雖然 已經 該 則 "
    "當 卻 無 裡 內 種 應該 不會 不過",
    "japanese": "した して しま しか しない ない まし ませ ません でし でした なか かっ かった った って てい てく "
    "てる いた いて いま いない され さい すれ すること くだ ください けど けれ だけ とても あった あっ なければ "
    "わけ たい たら れた れて れる られた れば ましょう でしょう ように ような よく もう まだ すべて "
    "せん ありま なりま できま",
    "korean": "것이 것을 는 수 없는 없다 은 있는 있습니다 없습니다 않습니다 입니다 한 한다 할 합니다 또는 그리고",
    "malay": "bahawa beliau daripada iaitu kerana mahu manakala menerusi sahaja sebarang selepas semasa",
    "thai": "ๆ ครับ ค่ะ คะ นะ ฉัน ผม คุณ มัน ที่จะ ไม่มี ไม่ได้ สามารถ",
    "ukrainian": "а або би бо вже він за її із їх й ми може можна на не по при також те ти у цей цього ці чи ще щоб "
    "яка який які якщо",
}
# The Malay list is mostly nouns of business news, such as "china" and "bank". It gets Indonesian's, less these.
_ONLY_INDONESIAN = "bahwa bisa karena mau saja yaitu"


def language_name(given: object) -> str:
    """A language's English name, from that or from its two-letter code."""
    key = str(given).strip().lower()
    for name, code in CODES.items():
        if key in (name, code):
            return name
    raise InputError(f"{given!r} is not a language with stop words; give a list of them, or one of {', '.join(CODES)}")


@cache
def stop_list(language: str) -> frozenset[str]:
    if language == "english":
        return frozenset(_ENGLISH.split())
    import stopwordsiso

    # An entry of several words says nothing of each one alone.
    listed = stopwordsiso.stopwords(CODES["indonesian" if language == "malay" else language])
    single = {word for word in listed if " " not in word}.union(_FURTHER.get(language, "").split())
    return frozenset(single - set((_ONLY_INDONESIAN if language == "malay" else _CONTENT.get(language, "")).split()))
