"""Stop words by language, and which languages a corpus is in.

English has a list of its own. The others are those of Stopwords ISO (MIT licence), through `stopwordsiso`.
"""

from collections.abc import Iterable, Mapping
from functools import cache

from ppl_topics.errors import InputError

# Function words, the pieces that contractions split into, and verbs too general to mark a topic.
_ENGLISH = """
a about above across actually after afterwards again against ago ain all almost alone along already also although
always am among amongst an and another any anybody anyhow anyone anything anyway anywhere are aren around as at away
be became because become becomes becoming been before behind being below beside besides between beyond both but by
came can cannot come comes could couldn did didn do does doesn doing don done down during each eg either else
elsewhere enough especially etc even ever every everybody everyone everything everywhere except few for former from
further get gets getting give given gives go goes going gone got had hadn has hasn have haven having he hence her here
hereby herein hers herself him himself his how however i ie if in indeed instead into is isn it its itself just latter
least less let like ll lot made make makes many may maybe me meanwhile might more moreover most mostly much must mustn
my myself namely needn neither never nevertheless next no nobody none nor not nothing now nowhere of off often oh ok on
once one ones only onto or other others otherwise ought our ours ourselves out over own per perhaps please put quite
rather re really said same say says see seem seemed seems several shall shan she should shouldn since so some somebody
somehow someone something sometimes somewhat somewhere still such take than that the their theirs them themselves then
thence there thereafter thereby therefore therein thereof these they thing things this those though three through
throughout thus till to together too toward towards two under unless until up upon us ve very via was wasn we well went
were weren what whatever when whence whenever where whereas whereby wherein wherever whether which whichever while
whilst who whoever whom whose why will with within without won would wouldn yes yet you your yours yourself yourselves
"""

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
    "turkish": "kaynak",
}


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
    single = {word for word in stopwordsiso.stopwords(CODES[language]) if " " not in word}
    return frozenset(single - set(_CONTENT.get(language, "").split()))


def detect_languages(totals: Mapping[str, int]) -> list[str]:
    """The languages of a corpus, main one first, from the counts of its lower-case tokens. English if none shows.

    Stop words make up 30 to 60% of running text. Once a language's own are set aside, those of its closest relative
    cover some 2% more, so a further language has to cover more than that, and with many different words.
    """
    left = {word: count for word, count in totals.items() if len(word) > 1 or not word.isascii()}
    size, found = sum(left.values()), list[str]()

    def covered(words: Iterable[str]) -> int:
        return sum(left[word] for word in words)

    while True:
        variety, least = (12, 0.03) if found else (3, 0.08)
        seen = {language: left.keys() & stop_list(language) for language in CODES if language not in found}
        likely = [
            language
            for language, words in seen.items()
            if covered(words) > least * size and (len(words) >= variety or (language == "english" and not found))
        ]
        if not likely:
            return found or ["english"]
        found.append(best := max(likely, key=lambda language: covered(seen[language])))
        for word in seen[best]:
            del left[word]
