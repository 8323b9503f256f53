"""Everyday subjects that notes are about. They steady the clustering of short lines and give topics lasting names."""

from functools import cache
from typing import NamedTuple

from memshelf.language.terms import stems_of


class Subject(NamedTuple):
    description: str
    cues: list[str]  # words and phrases that such notes have, or that serve as their `Key:`


_TABLE = """
business | The business: what it does, its size and its market
    company, organization, industry, sector, employees, revenue, founded, headquarters, competitors, sells products
contact | Who to contact and how to reach them
    contact person, name, email, phone, mobile, address, time zone, timezone, reach at, name@example.com, +1 555 0123
preferences | Likes, dislikes and preferred ways of doing things
    prefers, preferred, likes, dislikes, wants, avoid, tone, communication style, format, language
history | What has happened so far: purchases, problems and changes
    became a customer, signed up, joined, purchased, last order, upgraded, renewed, cancelled, complained, past issues,
    support ticket, refunded, previously, last year
work | Job, colleagues and career
    job, works as, occupation, employer, boss, manager, colleague, career, promotion, office, salary, team, hiring
family | Family and relationships
    wife, husband, married, children, son, daughter, mother, father, sister, brother, friends
health | Health, conditions and treatment
    medical condition, doctor, medication, allergy, pain, symptoms, surgery, therapy, sleep
food | Food, drink and cooking
    diet, cooking, favorite dish, cuisine, restaurant, drinks, vegetables, meat, breakfast, dessert
fitness | Sport and exercise
    sport, exercise, gym, running, workout, football, swimming, cycling
travel | Trips and travel plans
    trip, flight, hotel, vacation, passport, sightseeing, train ticket
finances | Money, payments and budgets
    money, savings, budget, investments, loan, debt, taxes, bank account, funding, billing, payment
home | The home and its upkeep
    house, apartment, rent, furniture, home repairs, appliances, neighborhood
garden | The garden and its plants
    gardening, plants, flowers, soil, trees, seeds
pets | Pets and their care
    pet, dog, cat, vet
vehicles | Vehicles and their upkeep
    car, driving, mechanic, tires, engine
education | Study and learning
    school, university, degree, course, exam, studying, homework
music | Music played and listened to
    song, band, concert, album, guitar, piano
entertainment | Books, films and games
    books, novel, movies, TV series, video games, story characters
schedule | Meetings, appointments and deadlines
    meeting, appointment, calendar, deadline, availability
goals | Goals and plans
    goal, objective, roadmap, milestone, priority
marketing | Marketing and sales
    advertising, campaign, social media, brand, sales leads, website traffic
legal | Legal matters and compliance
    lawyer, lawsuit, court, contract terms, compliance, regulations
database | Databases, schemas and queries
    SQL, PostgreSQL, MongoDB, schema, table index, query, migrations, backups
frontend | The user interface
    UI, React, JavaScript, CSS, web page, layout, components, browser, accessibility
backend | Services and their APIs
    API, REST endpoint, web framework, message queue, cache, microservices
deployment | Deployment and infrastructure
    deploy, release, CI pipeline, Docker, Kubernetes, cloud hosting, production, staging, rollback, monitoring
testing | Tests and code quality
    unit tests, test coverage, linter, code review, bugs
security | Security and access
    authentication, login, password, permissions, encryption, access tokens
"""


def _read(table: str) -> dict[str, Subject]:
    subjects: dict[str, Subject] = {}
    for line in table.strip().splitlines():
        if "|" in line:
            name, description = line.split(" | ")
            subjects[name] = Subject(f"{description}.", [name])
        else:
            subjects[name].cues.extend(line.strip(" ,").split(", "))
    return subjects


SUBJECTS = _read(_TABLE)


@cache
def _subject_by_cue() -> dict[tuple[str, ...], str]:
    return {
        tuple(stems): name for name, subject in SUBJECTS.items() for cue in subject.cues if (stems := stems_of(cue))
    }


def subject_called(phrase: str) -> str | None:
    """The subject that has this very phrase as a cue."""
    return _subject_by_cue().get(tuple(stems_of(phrase)))


def subjects_in(text: str) -> set[str]:
    """The subjects that have a cue in the text."""
    stems, cues = stems_of(text), _subject_by_cue()
    phrases = (tuple(stems[start : start + length]) for start in range(len(stems)) for length in (1, 2))
    return {cues[phrase] for phrase in phrases if phrase in cues}
