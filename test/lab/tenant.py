"""Acts as a tenant on moto, with none of Purser's code: tenant.py create|list ENDPOINT ACCOUNT NAME REGION...

Each kind has a function that makes one resource called NAME, and a JMESPath query that lists the kind.
Global kinds are made once. `list` prints {"KIND REGION": [ids]}, and leaves out what each account has.
"""
import functools
import gc
import io
import json
import sys
import zipfile

import boto3
import jmespath

gc.disable()  # it would only walk boto3's models, again and again
verb, endpoint, account, NAME, *regions = sys.argv[1:]
GLOBAL = ("iam", "s3", "route53")
ANYTHING = json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]})
READ_ONLY = "arn:aws:iam::aws:policy/ReadOnlyAccess"
ROLE = f"arn:aws:iam::{account}:role/{NAME}"
TAGS = [{"Key": "owner", "Value": NAME}]
KINDS = {}

sts = boto3.client("sts", endpoint_url=endpoint, region_name="us-east-1")
key = sts.assume_role(RoleArn=f"arn:aws:iam::{account}:role/lab", RoleSessionName="lab")["Credentials"]
session = boto3.Session(key["AccessKeyId"], key["SecretAccessKey"], key["SessionToken"])


@functools.cache
def client(service, region):
    return session.client(service, endpoint_url=endpoint, region_name=region)


def kind(name, service, call, query, **arguments):
    def add(create):
        KINDS[name] = (service, call, query, arguments, create)
        return create
    return add


class Region:
    """What one region's resources share."""

    def __init__(self, name):
        self.name, self.ec2 = name, client("ec2", name)

    def __getitem__(self, service):
        return client(service, self.name)


def zipped():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("main.py", "def run(event, context): pass")
    return {"ZipFile": data.getvalue()}


@kind("iam-policy", "iam", "list_policies", "Policies[].PolicyName", Scope="Local")
def _(c, r):
    r.policy = c.create_policy(PolicyName=NAME, PolicyDocument=ANYTHING)["Policy"]["Arn"]
    c.create_policy_version(PolicyArn=r.policy, PolicyDocument=ANYTHING, SetAsDefault=True)


@kind("user", "iam", "list_users", "Users[].UserName")
def _(c, r):
    c.create_user(UserName=NAME)
    c.create_access_key(UserName=NAME)
    c.create_login_profile(UserName=NAME, Password="not-a-secret")
    c.put_user_policy(UserName=NAME, PolicyName=NAME, PolicyDocument=ANYTHING)
    c.attach_user_policy(UserName=NAME, PolicyArn=r.policy)


@kind("iam-mfa-device", "iam", "list_virtual_mfa_devices", "VirtualMFADevices[].SerialNumber")
def _(c, r):
    c.create_virtual_mfa_device(VirtualMFADeviceName=NAME)


@kind("iam-group", "iam", "list_groups", "Groups[].GroupName")
def _(c, r):
    c.create_group(GroupName=NAME)
    c.add_user_to_group(GroupName=NAME, UserName=NAME)
    c.put_group_policy(GroupName=NAME, PolicyName=NAME, PolicyDocument=ANYTHING)
    c.attach_group_policy(GroupName=NAME, PolicyArn=r.policy)


@kind("role", "iam", "list_roles", "Roles[?!starts_with(Path, '/aws-')].RoleName")
def _(c, r):
    trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "lambda.amazonaws.com"}}
    c.create_role(RoleName=NAME, AssumeRolePolicyDocument=json.dumps({"Version": "2012-10-17", "Statement": [trust]}))
    c.put_role_policy(RoleName=NAME, PolicyName=NAME, PolicyDocument=ANYTHING)
    c.attach_role_policy(RoleName=NAME, PolicyArn=READ_ONLY)
    c.attach_role_policy(RoleName=NAME, PolicyArn=r.policy)


@kind("instance-profile", "iam", "list_instance_profiles", "InstanceProfiles[].InstanceProfileName")
def _(c, r):
    c.create_instance_profile(InstanceProfileName=NAME)
    c.add_role_to_instance_profile(InstanceProfileName=NAME, RoleName=NAME)


@kind("iam-server-certificate", "iam", "list_server_certificates", "ServerCertificateMetadataList[].ServerCertificateName")
def _(c, r):
    c.upload_server_certificate(ServerCertificateName=NAME, CertificateBody="none", PrivateKey="none")


@kind("oidc-provider", "iam", "list_open_id_connect_providers", "OpenIDConnectProviderList[].Arn")
def _(c, r):
    c.create_open_id_connect_provider(Url=f"https://{NAME}.example.com", ThumbprintList=["a" * 40])


@kind("saml-provider", "iam", "list_saml_providers", "SAMLProviderList[].Arn")
def _(c, r):
    c.create_saml_provider(Name=NAME, SAMLMetadataDocument="a" * 1024)


@kind("bucket", "s3", "list_buckets", "Buckets[].Name")
def _(c, r):
    c.create_bucket(Bucket=NAME, ObjectLockEnabledForBucket=True)
    for name in ("report", "report", "a b+c/ü%20&<"):
        c.put_object(Bucket=NAME, Key=name, Body=b"data")
    c.delete_object(Bucket=NAME, Key="report")
    c.put_object(Bucket=NAME, Key="locked", Body=b"data", ObjectLockMode="GOVERNANCE", ObjectLockRetainUntilDate="2100-01-01")


@kind("hosted-zone", "route53", "list_hosted_zones", "HostedZones[].Name")
def _(c, r):
    zone = c.create_hosted_zone(Name=f"{NAME}.example.com", CallerReference=NAME)["HostedZone"]["Id"]
    records = [  # more than one page, and than one batch
        {"Name": f"h{i}.{NAME}.example.com.", "Type": "A", "TTL": 60, "ResourceRecords": [{"Value": "192.0.2.1"}]}
        for i in range(310)
    ]
    changes = [{"Action": "CREATE", "ResourceRecordSet": record} for record in records]
    c.change_resource_record_sets(HostedZoneId=zone, ChangeBatch={"Changes": changes})


@kind("vpc", "ec2", "describe_vpcs", "Vpcs[?!IsDefault].VpcId")
def _(c, r):
    r.vpc = c.create_vpc(CidrBlock="10.1.0.0/16", TagSpecifications=[{"ResourceType": "vpc", "Tags": TAGS}])["Vpc"]["VpcId"]
    r.image = c.describe_images(Owners=["amazon"])["Images"][0]["ImageId"]


@kind("subnet", "ec2", "describe_subnets", "Subnets[?!DefaultForAz].SubnetId")
def _(c, r):
    r.subnets = [
        c.create_subnet(VpcId=r.vpc, CidrBlock=f"10.1.{i}.0/24", AvailabilityZone=r.name + zone)["Subnet"]["SubnetId"]
        for i, zone in enumerate("ab")
    ]


@kind("security-group", "ec2", "describe_security_groups", "SecurityGroups[?GroupName!='default'].GroupName")
def _(c, r):
    r.groups = [c.create_security_group(GroupName=NAME + i, Description=NAME, VpcId=r.vpc)["GroupId"] for i in "12"]
    for one, other in (r.groups, r.groups[::-1]):
        rule = {"IpProtocol": "tcp", "FromPort": 1, "ToPort": 2, "UserIdGroupPairs": [{"GroupId": other}]}
        c.authorize_security_group_ingress(GroupId=one, IpPermissions=[rule])


@kind("internet-gateway", "ec2", "describe_internet_gateways", "InternetGateways[].InternetGatewayId")
def _(c, r):
    c.attach_internet_gateway(InternetGatewayId=c.create_internet_gateway()["InternetGateway"]["InternetGatewayId"], VpcId=r.vpc)


@kind("egress-only-gateway", "ec2", "describe_egress_only_internet_gateways", "EgressOnlyInternetGateways[].EgressOnlyInternetGatewayId")
def _(c, r):
    c.create_egress_only_internet_gateway(VpcId=r.vpc)


@kind("route-table", "ec2", "describe_route_tables", "RouteTables[?!(Associations[?Main])].RouteTableId")
def _(c, r):
    c.associate_route_table(RouteTableId=c.create_route_table(VpcId=r.vpc)["RouteTable"]["RouteTableId"], SubnetId=r.subnets[0])


@kind("network-acl", "ec2", "describe_network_acls", "NetworkAcls[?!IsDefault].NetworkAclId")
def _(c, r):
    c.create_network_acl(VpcId=r.vpc)


@kind("network-interface", "ec2", "describe_network_interfaces", "NetworkInterfaces[].NetworkInterfaceId")
def _(c, r):
    c.create_network_interface(SubnetId=r.subnets[0])


@kind("vpc-endpoint", "ec2", "describe_vpc_endpoints", "VpcEndpoints[?State!='deleted'].VpcEndpointId")
def _(c, r):
    c.create_vpc_endpoint(VpcId=r.vpc, VpcEndpointType="Gateway", ServiceName=f"com.amazonaws.{r.name}.s3")


@kind("vpc-peering", "ec2", "describe_vpc_peering_connections", "VpcPeeringConnections[?Status.Code!='deleted'].VpcPeeringConnectionId")
def _(c, r):
    c.create_vpc_peering_connection(VpcId=r.vpc, PeerVpcId=c.create_vpc(CidrBlock="10.2.0.0/16")["Vpc"]["VpcId"])


@kind("elastic-ip", "ec2", "describe_addresses", "Addresses[].AllocationId")
def _(c, r):
    r.address = c.allocate_address(Domain="vpc")["AllocationId"]


@kind("nat-gateway", "ec2", "describe_nat_gateways", "NatGateways[?State!='deleted'].NatGatewayId")
def _(c, r):
    c.create_nat_gateway(SubnetId=r.subnets[0], AllocationId=r.address)


@kind("key-pair", "ec2", "describe_key_pairs", "KeyPairs[].KeyName")
def _(c, r):
    c.create_key_pair(KeyName=NAME, KeyType="ed25519")


@kind("instance", "ec2", "describe_instances", "Reservations[].Instances[?State.Name!='terminated'][].InstanceId")
def _(c, r):
    r.instance = c.run_instances(
        ImageId=r.image, InstanceType="t3.nano", MinCount=1, MaxCount=1, DisableApiTermination=True, SubnetId=r.subnets[0],
        TagSpecifications=[{"ResourceType": "instance", "Tags": TAGS}],
    )["Instances"][0]["InstanceId"]


@kind("volume", "ec2", "describe_volumes", "Volumes[].VolumeId")
def _(c, r):
    r.volume = c.create_volume(AvailabilityZone=r.name + "a", Size=1)["VolumeId"]


@kind("snapshot", "ec2", "describe_snapshots", f"Snapshots[?OwnerId=='{account}'].SnapshotId")
def _(c, r):
    c.create_snapshot(VolumeId=r.volume)


@kind("image", "ec2", "describe_images", "Images[].ImageId", Owners=[account])
def _(c, r):
    c.create_image(InstanceId=r.instance, Name=NAME)


@kind("launch-template", "ec2", "describe_launch_templates", "LaunchTemplates[].LaunchTemplateName")
def _(c, r):
    c.create_launch_template(LaunchTemplateName=NAME, LaunchTemplateData={"ImageId": r.image, "InstanceType": "t3.nano"})


@kind("launch-configuration", "autoscaling", "describe_launch_configurations", "LaunchConfigurations[].LaunchConfigurationName")
def _(c, r):
    c.create_launch_configuration(LaunchConfigurationName=NAME, ImageId=r.image, InstanceType="t3.nano")


@kind("auto-scaling-group", "autoscaling", "describe_auto_scaling_groups", "AutoScalingGroups[].AutoScalingGroupName")
def _(c, r):
    c.create_auto_scaling_group(
        AutoScalingGroupName=NAME, LaunchTemplate={"LaunchTemplateName": NAME, "Version": "$Latest"}, MinSize=2, MaxSize=2,
        VPCZoneIdentifier=r.subnets[0],
    )


@kind("load-balancer", "elbv2", "describe_load_balancers", "LoadBalancers[].LoadBalancerName")
def _(c, r):
    r.balancer = c.create_load_balancer(Name=NAME, Type="network", Subnets=r.subnets, Tags=TAGS)["LoadBalancers"][0]["LoadBalancerArn"]
    c.modify_load_balancer_attributes(LoadBalancerArn=r.balancer, Attributes=[{"Key": "deletion_protection.enabled", "Value": "true"}])


@kind("target-group", "elbv2", "describe_target_groups", "TargetGroups[].TargetGroupName")
def _(c, r):
    group = c.create_target_group(Name=NAME, Protocol="TCP", Port=1, VpcId=r.vpc)["TargetGroups"][0]["TargetGroupArn"]
    c.create_listener(LoadBalancerArn=r.balancer, Protocol="TCP", Port=1, DefaultActions=[{"Type": "forward", "TargetGroupArn": group}])


@kind("classic-load-balancer", "elb", "describe_load_balancers", "LoadBalancerDescriptions[].LoadBalancerName")
def _(c, r):
    c.create_load_balancer(LoadBalancerName=NAME, Subnets=r.subnets, Tags=TAGS, Listeners=[{"Protocol": "tcp", "LoadBalancerPort": 1, "InstancePort": 1}])


@kind("endpoint-service", "ec2", "describe_vpc_endpoint_service_configurations", "ServiceConfigurations[].ServiceId")
def _(c, r):
    c.create_vpc_endpoint_service_configuration(NetworkLoadBalancerArns=[r.balancer])


@kind("eks-cluster", "eks", "list_clusters", "clusters")
def _(c, r):
    c.create_cluster(name=NAME, roleArn=ROLE, resourcesVpcConfig={"subnetIds": r.subnets})
    c.create_nodegroup(clusterName=NAME, nodegroupName=NAME, nodeRole=ROLE, subnets=r.subnets)
    c.create_fargate_profile(clusterName=NAME, fargateProfileName=NAME, podExecutionRoleArn=ROLE, selectors=[{"namespace": NAME}])


@kind("sqs-queue", "sqs", "list_queues", "QueueUrls")
def _(c, r):
    c.create_queue(QueueName=NAME, tags={"owner": NAME})


@kind("sns-topic", "sns", "list_topics", "Topics[].TopicArn")
def _(c, r):
    c.create_topic(Name=NAME, Tags=TAGS)


@kind("lambda-function", "lambda", "list_functions", "Functions[].FunctionName")
def _(c, r):
    c.create_function(FunctionName=NAME, Role=ROLE, Runtime="python3.12", Handler="main.run", Code=zipped(), Tags={"owner": NAME})


@kind("lambda-event-source", "lambda", "list_event_source_mappings", "EventSourceMappings[].UUID")
def _(c, r):
    c.create_event_source_mapping(FunctionName=NAME, EventSourceArn=f"arn:aws:sqs:{r.name}:{account}:{NAME}")


@kind("lambda-layer-version", "lambda", "list_layers", "Layers[].LayerName")
def _(c, r):
    c.publish_layer_version(LayerName=NAME, Content=zipped())


@kind("rds-subnet-group", "rds", "describe_db_subnet_groups", "DBSubnetGroups[].DBSubnetGroupName")
def _(c, r):
    c.create_db_subnet_group(DBSubnetGroupName=NAME, DBSubnetGroupDescription=NAME, SubnetIds=r.subnets)


@kind("rds-parameter-group", "rds", "describe_db_parameter_groups", "DBParameterGroups[?!starts_with(DBParameterGroupName, 'default.')].DBParameterGroupName")
def _(c, r):
    c.create_db_parameter_group(DBParameterGroupName=NAME, DBParameterGroupFamily="postgres16", Description=NAME)


LOGIN = {"MasterUsername": "owner", "MasterUserPassword": "not-a-secret", "DeletionProtection": True, "Tags": TAGS}


@kind("rds-instance", "rds", "describe_db_instances", "DBInstances[].DBInstanceIdentifier")
def _(c, r):
    c.create_db_instance(DBInstanceIdentifier=NAME, Engine="postgres", DBInstanceClass="db.t3.micro", DBSubnetGroupName=NAME, **LOGIN)


@kind("rds-cluster", "rds", "describe_db_clusters", "DBClusters[].DBClusterIdentifier")
def _(c, r):
    c.create_db_cluster(DBClusterIdentifier=NAME, Engine="aurora-postgresql", **LOGIN)
    c.create_db_instance(DBInstanceIdentifier=NAME + "-1", DBClusterIdentifier=NAME, Engine="aurora-postgresql", DBInstanceClass="db.t3.medium")


@kind("rds-snapshot", "rds", "describe_db_snapshots", "DBSnapshots[].DBSnapshotIdentifier")
def _(c, r):
    c.create_db_snapshot(DBSnapshotIdentifier=NAME, DBInstanceIdentifier=NAME)


@kind("rds-cluster-snapshot", "rds", "describe_db_cluster_snapshots", "DBClusterSnapshots[].DBClusterSnapshotIdentifier")
def _(c, r):
    c.create_db_cluster_snapshot(DBClusterSnapshotIdentifier=NAME, DBClusterIdentifier=NAME)


@kind("dynamodb-table", "dynamodb", "list_tables", "TableNames")
def _(c, r):
    c.create_table(
        TableName=NAME, KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}], BillingMode="PAY_PER_REQUEST", Tags=TAGS,
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}], DeletionProtectionEnabled=True,
    )


@kind("dynamodb-backup", "dynamodb", "list_backups", "BackupSummaries[].BackupName")
def _(c, r):
    c.create_backup(TableName=NAME, BackupName=NAME)


@kind("secret", "secretsmanager", "list_secrets", "SecretList[].Name", IncludePlannedDeletion=True)
def _(c, r):
    for name in (NAME, NAME + "-deleted"):
        c.create_secret(Name=name, SecretString="not-a-secret", Tags=TAGS)
    c.delete_secret(SecretId=NAME + "-deleted")


@kind("ssm-parameter", "ssm", "describe_parameters", "Parameters[].Name")
def _(c, r):
    c.put_parameter(Name=f"/{NAME}/setting", Value="1", Type="String", Tags=TAGS)


@kind("ecr-repository", "ecr", "describe_repositories", "repositories[].repositoryName")
def _(c, r):
    c.create_repository(repositoryName=NAME)
    manifest = {"schemaVersion": 2, "mediaType": "application/vnd.docker.distribution.manifest.v2+json", "layers": []}
    c.put_image(repositoryName=NAME, imageManifest=json.dumps(manifest), imageTag="latest")


@kind("efs-file-system", "efs", "describe_file_systems", "FileSystems[].FileSystemId")
def _(c, r):
    c.create_mount_target(FileSystemId=c.create_file_system(CreationToken=NAME, Tags=TAGS)["FileSystemId"], SubnetId=r.subnets[1])


@kind("log-group", "logs", "describe_log_groups", "logGroups[].logGroupName")
def _(c, r):
    c.create_log_group(logGroupName=f"/{NAME}/log", tags={"owner": NAME})


@kind("kms-key", "kms", "list_keys", "Keys[].KeyId")
def _(c, r):
    r.key = c.create_key(Tags=[{"TagKey": "owner", "TagValue": NAME}])["KeyMetadata"]["KeyId"]


@kind("kms-alias", "kms", "list_aliases", "Aliases[?!starts_with(AliasName, 'alias/aws/')].AliasName")
def _(c, r):
    c.create_alias(AliasName="alias/" + NAME, TargetKeyId=r.key)


@kind("cloud-map-namespace", "servicediscovery", "list_namespaces", "Namespaces[].Name")
def _(c, r):
    c.create_http_namespace(Name=NAME)
    c.create_service(Name=NAME, NamespaceId=next(n["Id"] for n in c.list_namespaces()["Namespaces"] if n["Name"] == NAME))


@kind("stack", "cloudformation", "describe_stacks", "Stacks[].StackName")
def _(c, r):
    queue = {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": NAME + "-of-stack"}}
    c.create_stack(StackName=NAME, TemplateBody=json.dumps({"Resources": {"Queue": queue}}))


def is_live(c, key):
    metadata = c.describe_key(KeyId=key)["KeyMetadata"]
    return metadata["KeyState"] != "PendingDeletion" and metadata["KeyManager"] != "AWS"


found = {}
for region in map(Region, regions):
    for name, (service, call, query, arguments, create) in KINDS.items():
        c = region[service]
        if service in GLOBAL and region.name != regions[0]:
            continue
        if verb == "create":
            create(c, region)
            continue
        ids = jmespath.search(query, getattr(c, call)(**arguments)) or []
        ids = [each for each in ids if name != "kms-key" or is_live(c, each)]
        if ids:
            found[name if service in GLOBAL else f"{name} {region.name}"] = sorted(ids)
json.dump(found, sys.stdout)
