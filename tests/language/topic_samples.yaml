# Model-written, model-labelled blocks: each block's lines by topic. The settings in language/topics/clusters.py were chosen on these.
customer_plain:
  business: [Acme Corp makes industrial sensors for factories., They have about 250 employees across three sites., Annual revenue is around $40 million., Their main competitor is Globex.]
  contact: [Jane Doe is the main point of contact., Her email is jane@acme.example., She can be reached on +1 555 0100., Her assistant Tom answers when she is away.]
  preferences: [Prefers short answers with bullet points., Does not like being called before 10am., Wants invoices as PDF., Likes a formal tone.]
  history: [Signed up in March 2021., Upgraded to the enterprise plan in 2022., Reported an outage last June and got a credit., Renewed the contract in January.]
customer_keys:
  business: ["Company: Northwind Traders", "Industry: wholesale food distribution", "Size: 120 employees", "Revenue: $18M a year"]
  contact: ["Contact: Maria Anders, head of operations", "Email: maria@northwind.example", "Phone: +49 30 5550 123", "Timezone: CET"]
  preferences: ["Prefers: email over calls", "Tone: friendly and brief", "Dislikes: marketing messages", "Format: tables, not prose"]
  history: ["Customer since: 2019", "Last order: 400 units in May", "Past issues: two late deliveries in 2023", "Renewed: February 2024"]
customer_repeated_subject:
  business: [The customer runs a chain of twelve bakeries., The customer's company was founded in 2009., The customer sells mostly to cafes and hotels.]
  contact: [The customer's phone number is 555-0142., The customer's email address is li@crumb.example., "The customer's office is at 4 Mill Lane, Leeds."]
  preferences: [The customer prefers weekly summaries., The customer likes step-by-step instructions., The customer hates jargon.]
  history: [The customer bought the starter plan in 2020., The customer complained about a double charge in April., The customer was refunded $80 last month.]
user_life:
  work: [Works as a data analyst at a bank., Her manager is called Priya., Hoping for a promotion this year., Has a team stand-up every morning.]
  family: [Married to Sam for eight years., Has two daughters aged 4 and 7., Her mother lives in Porto., Her brother is getting married in June.]
  health: [Has mild asthma and carries an inhaler., Takes vitamin D daily., Sees a physio for lower back pain., Sleeps badly when stressed.]
  food: [Is vegetarian., Loves Thai curries., Cannot stand coriander., Bakes sourdough at weekends.]
project:
  database: [We use PostgreSQL 15 with one read replica., Migrations are written with Alembic., The orders table is partitioned by month., Slow queries need an index on customer_id.]
  frontend: [The UI is React with TypeScript., Styling uses Tailwind., The checkout page needs a dark mode., Forms must work with screen readers.]
  deployment: [Deploys go through GitHub Actions., Production runs on Kubernetes in eu-west-1., Roll back with helm rollback., Staging is rebuilt from Docker images nightly.]
odd_hobbies:
  bees: [The north hive swarmed in May., Treat the colonies for varroa mites in August., The queen bee is marked with a blue dot., Harvested 12 kg of honey.]
  telescope: [The telescope mirror needs collimating., Saturn is at opposition in September., The 9mm eyepiece is best for planets., Light pollution hides the Andromeda galaxy.]
  pottery: [Fire the kiln to cone 6., The celadon glaze runs if too thick., Stoneware clay shrinks 12% when fired., Trim bowls on the wheel when leather hard.]
trip_and_money:
  travel: [Flight to Tokyo leaves on 3 April., Hotel is booked in Shinjuku for five nights., Passport expires next year., Wants a rail pass for Kyoto., Always takes an aisle seat.]
  money: [Saves 15% of each paycheck., Mortgage rate is fixed until 2028., Holds index funds in a retirement account., Owes $2000 on a credit card.]
pets_car_study:
  pets: [Has a beagle named Rufus., The dog is due for his rabies shot., The cat only eats wet food.]
  car: [Drives a 2016 Honda Civic., The brakes were replaced in May., Winter tyres are stored in the garage.]
  study: [Is studying for a master's in economics., The thesis is due in September., Failed the statistics exam once.]
odd_lab:
  cells: [HeLa cells are passaged every three days., Culture medium is DMEM with 10% serum., The incubator stays at 37 C and 5% CO2., Test the cultures for mycoplasma monthly.]
  grant: [The NIH grant application is due 5 June., The grant budget allows one postdoc., Reviewers asked for a clearer aims page., Funding ends in December.]
agent_ops:
  security: [API keys rotate every 90 days., Admins must use two-factor login., Sessions use signed JWT tokens.]
  testing: [Unit tests run with pytest., Coverage must stay above 85%., The end-to-end suite is flaky on Safari.]
  team: [Omar leads the backend team., Lena is the product manager., Two new engineers join in May.]
customer_long_lines:
  business: [Brightpath is a logistics startup that ships medical supplies across the Midwest., Brightpath raised a Series B and plans to expand into Canada., Brightpath employs 85 people and operates four warehouses.]
  contact: [Main contact at Brightpath is Dana Wu (VP Operations)., Reach Dana at dana@brightpath.example or 312-555-0188., Billing contact is Raj Patel at ap@brightpath.example.]
  preferences: [Dana prefers Slack to email for quick questions., Dana wants reports on Monday mornings., Dana likes technical detail and dislikes sales talk.]
  history: [In 2023 Brightpath opened a ticket about API timeouts., Brightpath moved from Basic to Pro last autumn., Brightpath nearly cancelled in February after a billing error.]
one_support_log:
  log: [Answered a question about password reset., Refunded order 1182., Escalated ticket 77 to engineering., Helped a customer update their address., Sent invoice 3391 again., Closed ticket 81 as a duplicate., Explained the shipping delay on order 1201., Reset two-factor login for a customer., Cancelled order 1210 on request., Answered a question about pricing.]
one_database:
  database: [PostgreSQL 15 is the main database., Backups of the database run nightly., The users table has 4 million rows., Vacuum runs on Sundays., Connection pooling is done by PgBouncer., Replication lag should stay under a second., Add an index on orders.created_at., Schema changes need a migration.]
one_food:
  food: [Loves ramen., Drinks oat milk lattes., Dislikes olives., Cooks pasta on Sundays., Favourite dessert is tiramisu., Avoids pork., Prefers spicy food., Usually skips breakfast., Buys vegetables at the market.]
one_preferences:
  preferences: [Prefers concise answers., Likes examples before theory., Wants metric units., Dislikes emoji., Prefers British spelling., Wants sources cited., Does not want follow-up questions., Likes bullet points.]
one_sailing:
  sailing: [The boat is a 28-foot sloop., Reef the mainsail above 18 knots., The mooring is in the east harbour., Antifoul the hull each spring., The jib has a small tear., Check the tide tables before leaving., The anchor chain is 30 metres., The bilge pump sticks sometimes.]
one_persona:
  persona: [You are a patient support engineer., Always be polite., Never guess when you are unsure., Keep your answers short., Ask before making changes., Explain your reasoning plainly., Admit your mistakes., Stay calm with angry customers.]
one_migration:
  project: [We are moving billing to Stripe., The Stripe migration is due in March., Old invoices must be imported to Stripe., Webhooks tell us when a payment fails., Subscriptions keep their renewal dates., Refunds stay manual until the migration ends., Tax is computed by Stripe., Card details never touch our servers.]
