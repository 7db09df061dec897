from ppl_topics.cli import run

run()
