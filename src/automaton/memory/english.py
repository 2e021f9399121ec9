"""What the search knows about English, beyond its stemmer."""

_STOP_WORDS = """
a about after again all also am an and any anything are aren as at be because been before being
both but by can could couldn d did didn do does doesn doing don done during each ever for from had
hadn has hasn have haven having he her here hers herself him himself his how i if in into is isn it
its itself just ll m many me might mine more most much must my myself no nor not of off on once
only or other our ours out over please re really remind s same shall she should shouldn so some
something such t than that the their theirs them themselves then there these they this those
through to too until up us ve very was wasn we were weren what when where whether which while who
whom whose why will with would wouldn yet you your yours yourself
"""
_IRREGULAR = """
become became, begin began begun, break broke broken, bring brought, build built, buy bought,
catch caught, child children, choose chose chosen, come came, draw drew drawn, drink drank,
drive drove driven, eat ate eaten, fall fell fallen, feed fed, feel felt, fight fought, find found,
fly flew flown, foot feet, forget forgot forgotten, freeze froze frozen, get got gotten,
give gave given, go went gone goes, grow grew grown, hear heard, hide hid hidden, hold held,
keep kept, know knew known, lead led, leave left, lend lent, lose lost, make made, man men,
mean meant, meet met, mouse mice, pay paid, person people, ride rode ridden, run ran, say said,
see saw seen, seek sought, sell sold, send sent, shoot shot, sing sang sung, sit sat, sleep slept,
speak spoke spoken, spend spent, stand stood, steal stole stolen, swim swam, take took taken,
teach taught, tell told, think thought, throw threw thrown, tooth teeth, understand understood,
wake woke, wear wore worn, win won, woman women, write wrote written,
color colour colours, favorite favourite favourites fave, center centre, license licence
"""
_SYNONYMS = """
price cost fee charge rate expensive cheap, pay payment bill invoice owe, buy purchase order,
sell sale, earn revenue income profit, money funds budget cash balance, refund reimburse repay,
customer client buyer, seller vendor supplier provider, discount coupon rebate,
deadline due expire, renew expire, schedule timetable calendar, meeting appointment call standup,
begin start launch open, end finish complete, stop halt close shut, cancel abort terminate,
daily nightly, annual yearly, often frequency interval, limit cap maximum quota ceiling,
error failure fault bug crash broken, problem issue trouble, fix repair mend solve,
delete remove erase, change modify edit update, create make build, check verify test,
deploy release ship publish, backup snapshot archive copy, keep store save,
server host machine, hosting provider, website site homepage domain, url link address endpoint,
database db postgres mysql sqlite, folder directory path, repository repo, config settings,
password passphrase passcode credentials login, key token secret, wifi wireless network,
computer laptop pc, phone telephone mobile cell, email mail inbox, contact reach,
program software app application, document file paper, report summary digest,
photo picture image pic photograph, movie film, book novel, song music tune, art painting drawing,
job work career profession occupation, company firm business employer, boss manager supervisor,
colleague coworker teammate, office workplace, accountant bookkeeper tax, lawyer attorney legal,
doctor physician gp, dentist tooth dental, medicine medication drug pill, ill sick illness disease,
allergy allergic intolerant, hurt injury pain, exercise workout gym fitness,
food eat meal diet dish, dinner supper, drink beverage coffee tea, cook bake recipe,
home house apartment flat, live reside home, city town, country nation, place location spot,
move relocate, trip travel journey visit, holiday vacation, flight plane fly airline,
car vehicle automobile drive, bike bicycle cycling, shop store, hotel accommodation lodging,
mother mom mum, father dad, parent mother father, child kid son daughter, sibling brother sister,
spouse wife husband partner, marry wedding, friend buddy pal, grandmother grandma,
pet dog cat, dog puppy pup, cat kitten, birthday born birth, gift present, name called,
like love enjoy prefer favorite, dislike hate avoid, hobby pastime, goal aim target plan,
school college university, study learn course class, advice tip suggestion recommend,
talk speak chat discuss, help assist support, choose pick select decide, need require,
big large huge, small little tiny, fast quick, happy glad, afraid scared fear, language speak,
contest competition tournament, prize award trophy, timezone utc gmt
"""
_MONTHS = "January February March April May June July August September October November December"

STOP_WORDS = frozenset(_STOP_WORDS.split())
BASE_FORMS = {form: forms[0] for forms in map(str.split, _IRREGULAR.split(",")) for form in forms}
SYNONYMS = _SYNONYMS.split(",")
MONTHS = _MONTHS.split()
