"""English function words, the pieces that contractions split into, and verbs too general to mark a topic."""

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

STOP_WORDS = {"english": frozenset(_ENGLISH.split())}
