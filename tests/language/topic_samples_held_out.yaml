# Like topic_samples.yaml, but the numbers in language/topics/clusters.py were not chosen on these.
customer_plain:
  business: [Helios installs solar panels for homeowners., The firm has 60 staff and two branches., Turnover grew 30% last year., They operate mainly in Spain and Portugal.]
  contact: [Our contact is Pablo Ruiz in purchasing., Write to pablo@helios.example., His mobile is +34 600 555 012., Post goes to Calle Mayor 8 in Madrid.]
  preferences: [He prefers to be addressed in Spanish., Likes video demos more than documents., Never wants automated reminders., Would rather have one long update than many small ones.]
  history: [First purchased in autumn 2020., Had a shipment go missing in 2022., Filed three support tickets last quarter., Downgraded in May and came back in July.]
customer_keys:
  business: ["Organisation: Lakeside Dental Group", "Sector: healthcare", "Headcount: 45", "Business model: private clinics"]
  contact: ["Name: Dr. Amy Chen", "E-mail: amy@lakeside.example", "Mobile: 555-0177", "Address: 12 Shore Road"]
  preferences: ["Preferred channel: text message", "Likes: quick replies", "Communication style: direct", "Avoid: calls on Fridays"]
  history: ["Joined: June 2022", "Previous plan: Basic", "Last ticket: login failure in March", "Purchases: 3 add-ons in 2023"]
customer_named:
  business: [Orbit Games is a mobile game studio., Orbit Games has 30 employees in Helsinki., Orbit Games earns most of its revenue from ads.]
  contact: [The primary contact is Aino Laine., Aino's email is aino@orbit.example., Aino's direct line is +358 40 555 0101.]
  preferences: [Aino prefers async updates., Aino dislikes long meetings., Aino likes answers with code samples.]
  history: [Orbit Games became a customer in 2021., Orbit Games reported a data export bug last year., Orbit Games renewed for two years in August.]
user_life:
  work: [User is a nurse manager on night shifts., User is applying for a job at another employer., User's boss approved a raise., User commutes 40 minutes to the office.]
  family: [User's son Leo just turned ten., User is divorced., User's father moved in last year., User has a twin sister.]
  health: [User has type 2 diabetes., User takes metformin twice a day., User gets migraines., User's blood pressure is slightly high.]
  food: [User's favourite dish is lasagne., User drinks black coffee., User hates mushrooms., User cooks Korean food often.]
project:
  database: [MySQL holds the product catalogue., Primary keys are UUIDs., Nightly dumps are kept for 30 days., Avoid joins across shards.]
  frontend: [The web app is built with Vue 3., Buttons follow the design system., The sidebar collapses on small screens., Bundle size must stay under 300 kB.]
  deployment: [Releases ship every Tuesday., Terraform manages the AWS resources., Canary gets 5% of traffic first., The CI pipeline pushes containers to the registry.]
odd_crafts:
  knitting: [The cardigan needs 4mm needles., Merino yarn pills easily., Cast on 120 stitches for the scarf., Block the wool sweater flat.]
  chess: [Plays the Sicilian as black., Chess rating is 1650., Weak in rook endgames., Studies the Queen's Gambit opening.]
  aquarium: [The tank holds 200 litres., Change a quarter of the aquarium water weekly., The neon tetras school near the filter., Nitrate is too high for the shrimp.]
odd_estate:
  vineyard: [The Merlot vines are pruned in February., Mildew hit the lower vineyard., Grapes are picked at 24 Brix., The wine ages in oak for a year.]
  lawsuit: [The neighbour is suing over the boundary., Our solicitor filed the defence., The court hearing is on 9 May., A settlement offer was refused.]
home_sport_music:
  home: [Rents a two-bedroom flat., The boiler leaks., The landlord will repaint the kitchen., The lease ends in July.]
  sport: [Runs 5 km three times a week., Training for a half marathon., Lifts weights on Fridays.]
  music: [Plays bass in a band., Favourite album is Kind of Blue., Has tickets for a Radiohead concert.]
startup:
  marketing: [The newsletter has 9000 subscribers., Instagram ads convert best., The launch campaign starts in May., SEO traffic doubled.]
  hiring: [Interviewing two designers this week., The recruiter takes a 20% fee., An offer went to the senior candidate.]
  finance: [Runway is 14 months., Burn is $90k a month., Investors want a budget forecast.]
one_agent_log:
  log: [Ran the test suite., Edited parser.py., Opened pull request 41., Read the config file., Fixed an import error., Ran the linter., Pushed the branch., Searched for the failing function., Edited utils.py., Merged pull request 41.]
one_health:
  health: [Allergic to penicillin., Had knee surgery in 2019., Takes statins., Cholesterol was high in March., Next check-up is in October., Wears contact lenses., Gets hay fever in spring., Doctor advised less salt.]
one_trip:
  travel: [Flying to Lisbon on 2 June., Staying at a guesthouse in Alfama., Day trip to Sintra by train., Needs travel insurance., Return flight is on the 9th., Wants to see Belem Tower., Packing hand luggage only., Airport transfer is booked.]
one_roses:
  garden: [Prune the roses in late winter., The tomatoes need staking., Compost goes on the beds in March., Slugs are eating the hostas., Water the seedlings daily., The lawn has moss., Plant tulip bulbs in November., The apple tree needs thinning.]
one_novel:
  novel: [The heroine is a smuggler named Kess., The story opens on a prison ship., Chapter three reveals the traitor., The villain is Kess's old mentor., The novel is told in first person., The ending should stay ambiguous., Kess loses her ship in chapter nine., The draft stands at 60000 words.]
